-- The recipe's first step; see lib/marker.lua. This needs no other module, so that a plain enqueue loads none.

--- Writes the markers of some ids, unless they have one.
---@param prefix string
---@param ids string[]
---@param first integer
---@param last integer
---@param stamp string
---@param dedup string milliseconds; "-1" is for ever, and "0" writes none
---@return table<integer, true>? refused the positions of those that had one
return function(prefix, ids, first, last, stamp, dedup)
  local call, value, refused = redis.call, "-" .. stamp, nil
  for i = first, last do
    local free
    if dedup == "0" then
      free = call("EXISTS", prefix .. ids[i]) == 0
    elseif dedup == "-1" then
      free = call("SET", prefix .. ids[i], value, "NX")
    else
      free = call("SET", prefix .. ids[i], value, "NX", "PX", dedup)
    end
    if not free then
      refused = refused or {}
      refused[i] = true
    end
  end
  return refused
end
