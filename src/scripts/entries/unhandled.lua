-- Returns {name, id} for each name whose example is still waiting for a handler.
local jobs = require("store.jobs")
local running = require("store.running")
local unhandled = require("store.unhandled")

---@param call jobq.script.Call
local function run(call)
  local examples, found = unhandled.examples(call), {}
  for i = 1, #examples, 2 do
    local job = jobs.live(call, examples[i + 1])
    if job and not job.broken and unhandled.since(job) and not running.holder(call, job.id) then
      found[#found + 1] = { examples[i], job.id }
    end
  end
  return found
end

return { mode = "read", run = run }
