-- Enqueues one job of a schedule now. Its next tick stays as it is. Returns {the job's id, its status} or "not_found".
local ticks = require("features.schedules.ticks")

---@param call jobq.script.Call
---@param name string
local function run(call, name)
  local schedule = ticks.read(call, name)
  return schedule and { ticks.enqueue(call, schedule, call.now) } or "not_found"
end

return { mode = "change", receipt = true, run = run }
