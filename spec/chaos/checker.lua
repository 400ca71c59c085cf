-- Holds a ledger against docs/guarantees.md. It knows nothing of Redis or of how the run went.
local poison = require("spec.chaos.poison")

local checker = {}

--- The guarantee or the rule that each kind of violation breaks.
-- stylua: ignore
checker.GUARANTEES = {
  lost = 1, miscounted = 1, misreported = 1, stale = 2, unexplained = 3, late = 4, over_concurrency = 5, over_rate = 5,
  doubled = 6, undrained = 7, leaked = 8, disordered = 9, overlapping = 9,
  restepped = 10, respawned = 10, misresumed = 10, missed = 11, wavered = 11, misundone = 12, unrelayed = 13,
  over_limiter = 14, unburied = "D", stalled = "D",
}

local CHECKS = { "fate", "repeats", "recovery", "throughput", "limits", "order" }

---@class chaos.Verdict
---@field lease number
---@field settings table<string, table> by queue
---@field limiters table<string, table> by queue, the `limits` of its workload
---@field counts table<string, integer> of jobs, faults and each kind of violation
---@field causes table<string, integer> the repeats, by kind of fault
---@field kinds table<string, integer> the faults, by kind
---@field peaks table<string, string> how near the run came to each bound
---@field highest table<string, number>
---@field violations string[]
local Verdict = {}
Verdict.__index = Verdict

function Verdict:count(name, number)
  self.counts[name] = (self.counts[name] or 0) + (number or 1)
end

function Verdict:violate(kind, format, ...)
  assert(checker.GUARANTEES[kind], kind)
  self:count(kind)
  table.insert(self.violations, kind .. ": " .. format:format(...))
end

function Verdict:peak(name, value, bound)
  if value > (self.highest[name] or 0) then
    self.highest[name], self.peaks[name] = value, ("%.3g of %g"):format(value, bound)
  end
end

---@param history chaos.History
---@param workloads chaos.Workload[]
---@param lease number
---@return chaos.Verdict
function checker.check(history, workloads, lease)
  local counts = { accepted = 0, finished = 0, repeated = 0, lost = 0, stale = 0, unexplained = 0 }
  local verdict = { lease = lease, counts = counts, settings = {}, causes = {}, kinds = {}, violations = {} }
  verdict.peaks, verdict.highest, counts.faults = {}, {}, #history.faults
  verdict.limiters = {}
  setmetatable(verdict, Verdict)
  for _, fault in ipairs(history.faults) do
    verdict.kinds[fault.kind] = (verdict.kinds[fault.kind] or 0) + 1
  end
  for _, event in ipairs(history.other.violation or {}) do
    verdict:violate(event.subject, "%s", event.rest)
  end
  for _, workload in ipairs(workloads) do
    verdict.settings[workload.queue] = workload.settings
    verdict.limiters[workload.queue] = workload.limits
    if workload.check then
      workload.check(history, verdict)
    end
  end
  poison.check(history, verdict)
  for _, name in ipairs(CHECKS) do
    require("spec.chaos.checks." .. name)(history, verdict)
  end
  return verdict
end

return checker
