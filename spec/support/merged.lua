-- A new table with the fields of all those given. Later ones win, and nil stands for an empty one.
return function(...)
  local all = {}
  for i = 1, select("#", ...) do
    for name, value in pairs(select(i, ...) or {}) do
      all[name] = value
    end
  end
  return all
end
