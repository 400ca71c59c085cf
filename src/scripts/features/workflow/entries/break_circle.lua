-- Makes a parent dead that waits in a circle, and cancels its live children. Returns 1.
local awaits = require("features.workflow.awaits")
local blocked = require("store.blocked")
local finish = require("transitions.finish")
local jobs = require("store.jobs")
local key_types = require("store.key_types")
local protocol = require("jobq.protocol.workflow")

---@param call jobq.script.Call
---@param family string the one that it waits for
---@param message string
local function run(call, family, message)
  key_types.check(call)
  local await = awaits.of_family(call, family)
  local job = await and blocked.has(call, await.held.id) and jobs.own(jobs.live(call, await.held.id))
  if await and job and job.checkpoints == await.held.token and not protocol.is_over(await.state) then
    awaits.cancel_children(call, await.state, { stays_open = true })
    finish.blocked(call, job, message)
  end
  return 1
end

return { mode = "change", run = run }
