-- What the specs of steps and children share.
local merged = require("spec.support.merged")

local workflows = {}

--- The keys of steps and children that would stay for ever. A family that is over expires by itself.
function workflows.keys(lab)
  local left = {}
  for _, key in ipairs(lab:keys("jobq:*")) do
    local kind = key:match("}:(%l+)")
    local is_ours = (" blocked remembering outbox messages memory family children "):find(" " .. tostring(kind) .. " ")
    left[#left + 1] = is_ours and lab:redis("PTTL", key) == -1 and key or nil
  end
  return left
end

--- A list for job:await: jobs with `n` from 1 to `count`.
function workflows.children(name, count, options)
  local jobs = {}
  for i = 1, count do
    jobs[i] = { name, { n = i }, options }
  end
  return jobs
end

--- A worker in this process, with handlers by name. `queues` defaults to "q".
function workflows.worker(lab, handlers, options)
  local worker = lab.client:worker(merged({ queues = { "q" } }, options))
  for name, handler in pairs(handlers) do
    worker:handle(name, handler)
  end
  return worker
end

--- Runs what is ready, and returns the number of runs.
function workflows.burst(lab, handlers, options)
  return assert(workflows.worker(lab, handlers, options):run({ burst = true }))
end

--- The states of a job's children, as one string.
function workflows.states(q, id)
  local states = {}
  for i, child in ipairs((assert(q:children(id)))) do
    states[i] = child.state
  end
  return table.concat(states, " ")
end

return workflows
