-- Reads the flags of main.lua and soak.lua. `kinds` has "switch", "number", "string" or a set of words for each.
return function(usage, kinds)
  local given, i = {}, 1
  while arg[i] do
    local name, value = arg[i]:match("^%-%-(%a+)$"), arg[i + 1] or ""
    local kind = kinds[name or ""]
    if kind == "switch" then
      given[name], i = true, i + 1
    elseif kind == "number" and value:find("^[1-9]%d*$") and #value < 10 then
      given[name], i = tonumber(value), i + 2
    elseif type(kind) == "table" and kind[value] or kind == "string" and value ~= "" then
      given[name], i = value, i + 2
    else
      io.stderr:write(usage)
      os.exit(2)
    end
  end
  return given
end
