-- Work goes on. Within a few leases of each fault, every busy queue has a second in which it finishes at least half as
-- many jobs as it accepts on average.
local excuses = require("spec.chaos.checks.excuses")

local MAX_LEASES = 4
local LEAST_RATE = 10 -- A queue with fewer jobs a second has idle seconds anyway.

--- Returns by queue how many jobs it has accepted and when, and by second how many it has finished.
---@param history chaos.History
local function measure(history)
  local queues = {}
  for _, job in ipairs(history.jobs) do
    if job.answer == "accepted" and job.queue then
      local queue = queues[job.queue] or { accepted = 0, first = job.sent_at, last = job.sent_at, finished = {} }
      queues[job.queue] = queue
      queue.accepted = queue.accepted + 1
      queue.first, queue.last = math.min(queue.first, job.sent_at), math.max(queue.last, job.sent_at)
      for _, run in ipairs(job.runs) do
        if run.ended and not run.again then
          queue.finished[math.floor(run.ended)] = (queue.finished[math.floor(run.ended)] or 0) + 1
        end
      end
    end
  end
  return queues
end

---@param history chaos.History
---@param verdict chaos.Verdict
return function(history, verdict)
  for name, queue in pairs(measure(history)) do
    local rate = queue.accepted / math.max(queue.last - queue.first, 1)
    for _, fault in ipairs(rate >= LEAST_RATE and history.faults or {}) do
      local second = math.ceil(fault.at)
      while second < queue.last and (queue.finished[second] or 0) < rate / 2 do
        second = second + 1
      end
      local leases = excuses.calm_between(history, verdict.lease, fault.at, second) / verdict.lease
      verdict:peak("leases to full speed", leases, MAX_LEASES)
      if leases > MAX_LEASES then
        verdict:violate(
          "stalled",
          "queue %s was slow for %.1f leases after a %s at %.3f",
          name,
          leases,
          fault.kind,
          fault.at
        )
      end
    end
  end
end
