-- Returns what a queue has of the things that clients declare, whatever schema the client assumes:
-- {when it was first seen or nil if it does not exist, its shape, its settings, its schedules' keys}.
local commands = require("store.commands")
local meta = require("store.meta")
local settings = require("jobq.protocol.settings")

---@param call jobq.script.Call
local function run(call)
  local shape = call.partition.shape
  local schedules = commands.checked("ZRANGE", call.keys.ticks, "0", "-1")
  return { shape and meta.born(call), shape or "", settings.without_bookkeeping(meta.settings_text(call)), schedules }
end

return { mode = "change", opens = "unchecked", run = run }
