local FRAMING = 16 -- A field and its value take about this many more bytes in a reply.

--- Measures a hash without reading its values.
---@param key string
---@return number bytes
---@return table<string, number> by_field
return function(key)
  local bytes, by_field = 0, {}
  for _, field in ipairs(redis.call("HKEYS", key)) do
    by_field[field] = #field + redis.call("HSTRLEN", key, field) + FRAMING
    bytes = bytes + by_field[field]
  end
  return bytes, by_field
end
