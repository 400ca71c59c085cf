-- A killed worker's jobs start again in time. The promise is about 1.5 leases. The bound here is much wider, since the
-- machine is shared, and the worker that recovers a job can be the next to be struck. A queue's limits or a limiter's
-- line can hold a job for any time, so queues that have those are left out.
local excuses = require("spec.chaos.checks.excuses")

local MAX_LEASES = 7

---@param history chaos.History
---@param verdict chaos.Verdict
return function(history, verdict)
  for _, job in ipairs(history.jobs) do
    local settings = verdict.settings[job.queue] or {}
    local is_limited = settings.concurrency or settings.rate or verdict.limiters[job.queue]
    for i = 2, is_limited and 0 or #job.runs do
      local kill = not job.runs[i - 1].ended and excuses.kill_of(history, job.runs[i - 1])
      local leases = kill and excuses.calm_between(history, verdict.lease, kill.at, job.runs[i].at) / verdict.lease
      if leases then
        verdict:peak("leases to recover", leases, MAX_LEASES)
      end
      if leases and leases > MAX_LEASES then
        verdict:violate("late", "job %s started again %.1f leases after %s was killed", job.id, leases, kill.worker)
      end
    end
  end
end
