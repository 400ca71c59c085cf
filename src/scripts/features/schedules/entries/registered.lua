-- Returns what a queue has of the things that clients declare, whatever schema the client assumes:
-- {when it was first seen or nil if it does not exist, its shape, its settings, its schedules' keys}.
-- A worker that declares schedules of the queue says so with the same call.
local commands = require("store.commands")
local declarations = require("features.schedules.declarations")
local meta = require("store.meta")
local settings = require("jobq.protocol.settings")
local ticks = require("features.schedules.ticks")

---@param call jobq.script.Call
---@param worker? string
---@param life string the milliseconds for which that holds without a lease on this queue
---@param ... string its schedules' keys
local function run(call, worker, life, ...)
  local shape, names = call.partition.shape, { ... }
  if shape and worker and declarations.renew(call, worker, life, names) then
    for _, name in ipairs(names) do
      ticks.release(call, name)
    end
  end
  local schedules = commands.checked("ZRANGE", call.keys.ticks, "0", "-1")
  return { shape and meta.born(call), shape or "", settings.without_bookkeeping(meta.settings_text(call)), schedules }
end

return { mode = "change", opens = "unchecked", run = run }
