-- The stream `endings`, which announces the end of a job that somebody waits for, or a change of one that somebody
-- watches.
local commands = require("store.commands")

local endings = {}

---@param call jobq.script.Call
---@param id string
function endings.announce(call, id)
  redis.pcall("XADD", call.keys.endings, "MAXLEN", "~", "10000", "*", "id", id)
  redis.call("PEXPIRE", call.keys.endings, "60000")
end

--- Returns where to read the stream from, to hear of every later end.
---@param call jobq.script.Call
---@return string
function endings.cursor(call)
  local last = commands.checked("XREVRANGE", call.keys.endings, "+", "-", "COUNT", "1")[1]
  return last and last[1] or "0-0"
end

return endings
