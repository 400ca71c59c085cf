-- The recipe's first step; see shared/marker.lua. This needs no other module, so that a plain enqueue loads none.

--- Writes a marker unless there is one, and returns whether it was free.
---@param key string
---@param value string
---@param dedup string milliseconds; "-1" is for ever, and "0" writes none
---@return any
return function(key, value, dedup)
  if dedup == "0" then
    return redis.call("EXISTS", key) == 0
  elseif dedup == "-1" then
    return redis.call("SET", key, value, "NX")
  end
  return redis.call("SET", key, value, "NX", "PX", dedup)
end
