-- Reads one span of each partition's history.
local buckets = require("jobq.protocol.buckets")

---@param partitions jobq.Partitions
---@param span string
---@return {now: number, buckets: jobq.Bucket[]}[]? parts
---@return string? message
---@return string? code
return function(partitions, span)
  local parts, message, code = partitions:each("history", { span })
  for i, reply in ipairs(parts or {}) do
    local found = {}
    for position = 2, #reply[2], 2 do
      found[#found + 1] = buckets.parse(reply[2][position])
    end
    parts[i] = { now = reply[1] / 1e6, buckets = found }
  end
  return parts, message, code
end
