-- One page of a closed journal. Returns {ids, the next cursor or ""}.
local journal = require("features.export.journal")

local PAGE = 2000

---@param call jobq.script.Call
---@param cursor string
---@param name string
local function run(call, cursor, name)
  local first = tonumber(cursor) or 1
  local ids = redis.call("ZRANGE", journal.key(call, name), first, first + PAGE - 1)
  return { ids, ids[PAGE] and string.format("%d", first + PAGE) or "" }
end

return { mode = "read", run = run }
