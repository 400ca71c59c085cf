-- Reads the stream on which a partition announces the end of the jobs that someone waits for.
local core = require("jobq.core")

local LONGEST_BLOCK = 1

--- Blocks until there is an announcement after `cursor`, for at most `seconds`.
---@param router jobq.Router
---@param partition jobq.Partition
---@param cursor string
---@param seconds number
---@return string[]? ids nil if the stream could not be read
---@return string cursor
return function(router, partition, cursor, seconds)
  local block = math.min(seconds, LONGEST_BLOCK)
  local words =
    { "XREAD", "COUNT", 1000, "BLOCK", math.max(math.ceil(block * 1000), 2), "STREAMS", partition.keys.endings, cursor }
  local request = { slot = partition.slot, bytes = core.command(words), once = true, purpose = "endings" }
  -- Redis ends a block up to 100 ms late, so the caller's own time is kept here.
  local streams = router:call(request, core.now() + math.min(seconds, block + router.config.timeout))
  if streams == nil then
    return nil, cursor
  end
  local ids = {}
  for i, entry in ipairs(streams and streams[1][2] or ids) do
    cursor = entry[1]
    ids[i] = entry[2][2]
  end
  return ids, cursor
end
