-- A killed worker's jobs start again in time. The promise is about 1.5 leases. The bound here is much wider, since the
-- machine is shared, and the worker that recovers a job can be the next to be struck.
local excuses = require("spec.chaos.checks.excuses")

local MAX_LEASES = 7

--- The seconds between two times in which no fault was on Redis.
---@param history chaos.History
---@param from number
---@param to number
---@return number
local function calm_between(history, from, to)
  local seconds = to - from
  for _, fault in ipairs(history.faults) do
    if fault.worker == "-" then
      seconds = seconds - math.max(math.min(fault.at, to) - math.max(fault.since, from), 0)
    end
  end
  return seconds
end

---@param history chaos.History
---@param verdict chaos.Verdict
return function(history, verdict)
  for _, job in ipairs(history.jobs) do
    for i = 2, #job.runs do
      local kill = not job.runs[i - 1].ended and excuses.kill_of(history, job.runs[i - 1])
      local leases = kill and calm_between(history, kill.at, job.runs[i].at) / verdict.lease
      if leases then
        verdict:peak("leases to recover", leases, MAX_LEASES)
      end
      if leases and leases > MAX_LEASES then
        verdict:violate("late", "job %s started again %.1f leases after %s was killed", job.id, leases, kill.worker)
      end
    end
  end
end
