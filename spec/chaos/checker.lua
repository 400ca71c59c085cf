-- Holds a ledger against docs/guarantees.md. It knows nothing of Redis or of how the run went.
local checker = {}

-- A worker acts on what it fetched before a fault for a moment after it, and reports a job a moment after its end.
local AFTERMATH = 1

-- The only faults that excuse anything. Cut connections, flushed scripts and moving slots must go unnoticed.
local ON_A_WORKER = { kill = true, stop = true }
local ROLLBACK = { failover = true, crash = true } -- the new primary may lack the last writes
local OUTAGE = { restart = true }

---@class chaos.Run
---@field worker string
---@field at number
---@field ended? number
---@field done? number

---@class chaos.Job
---@field id string
---@field answer? string what its enqueue was told
---@field runs chaos.Run[]

---@class chaos.Verdict
---@field counts table<string, integer> accepted, finished, repeated, lost, stale, unexplained, faults
---@field causes table<string, integer> the repeats, by kind of fault
---@field kinds table<string, integer> the faults, by kind
---@field violations string[]

---@param job chaos.Job
---@param event chaos.Event
local function note_on_run(job, event)
  for i = #job.runs, 1, -1 do
    local run = job.runs[i]
    if run.worker == event.detail then
      run[event.what == "end" and "ended" or "done"] = event.at
      return
    end
  end
  error(("the ledger has '%s' for job %s without a start"):format(event.what, job.id))
end

---@param events chaos.Event[]
---@return chaos.Job[] jobs
---@return chaos.Event[] faults
---@return table<string, number> totals
local function gather(events)
  local jobs, by_id, faults, totals = {}, {}, {}, {}
  for _, event in ipairs(events) do
    local what, id = event.what, event.subject
    if what == "fault" then
      faults[#faults + 1] = event
    elseif what == "total" then
      totals[id] = tonumber(event.detail)
    else
      if not by_id[id] then
        by_id[id] = { id = id, runs = {} }
        jobs[#jobs + 1] = by_id[id]
      end
      if what == "start" then
        table.insert(by_id[id].runs, { worker = event.detail, at = event.at })
      elseif what == "end" or what == "done" then
        note_on_run(by_id[id], event)
      else
        by_id[id].answer = what
      end
    end
  end
  return jobs, faults, totals
end

--- The kind of a fault that was in effect between two times: the last to begin by the first, or else the next.
---@param faults chaos.Event[]
---@param kinds table<string, boolean>
---@param from number
---@param to number
---@param worker? string its target
---@return string?
local function fault_between(faults, kinds, from, to, worker)
  local kind
  for _, fault in ipairs(faults) do
    local aimed = not worker or fault.detail == worker
    if kinds[fault.subject] and aimed and fault.since <= to and fault.at + AFTERMATH >= from then
      kind = (not kind or fault.since <= from) and fault.subject or kind
    end
  end
  return kind
end

--- A stopped worker that wakes up may start a job that it fetched before, and that has since gone to another.
---@param faults chaos.Event[]
---@param run chaos.Run
---@return string?
local function woke_up_late(faults, run)
  return fault_between(faults, { stop = true }, run.at, run.at, run.worker)
end

---@param faults chaos.Event[]
---@param earlier chaos.Run
---@param later chaos.Run
---@return string? kind
local function cause_of_repeat(faults, earlier, later)
  local untrimmed = not earlier.done
  return untrimmed and fault_between(faults, ON_A_WORKER, earlier.at, later.at, earlier.worker)
    or not later.done and woke_up_late(faults, later)
    or fault_between(faults, ROLLBACK, earlier.at, later.at)
    or untrimmed and fault_between(faults, OUTAGE, earlier.at, later.at)
    or nil
end

--- Whether Redis took a trim from a worker whose job had gone to another.
---@param faults chaos.Event[]
---@param earlier chaos.Run
---@param later chaos.Run
---@return boolean
local function is_stale(faults, earlier, later)
  local superseded = later.done or not woke_up_late(faults, later)
  return earlier.done ~= nil and superseded and not fault_between(faults, ROLLBACK, earlier.at, later.at) or false
end

---@param counts table<string, integer>
---@param name string
local function count(counts, name)
  counts[name] = (counts[name] or 0) + 1
end

---@param verdict chaos.Verdict
---@param name string
---@param format string
local function violate(verdict, name, format, ...)
  count(verdict.counts, name)
  table.insert(verdict.violations, name .. ": " .. format:format(...))
end

---@param verdict chaos.Verdict
---@param faults chaos.Event[]
---@param job chaos.Job
local function check_runs(verdict, faults, job)
  for i = 2, #job.runs do
    local later, cause = job.runs[i], nil
    for j = i - 1, 1, -1 do
      local earlier = job.runs[j]
      if is_stale(faults, earlier, later) then
        violate(verdict, "stale", "%s finished job %s, which had gone to %s", earlier.worker, job.id, later.worker)
      end
      -- A late start says nothing about who held the job, so the run before that one is the one to explain.
      if not cause and (j == i - 1 or woke_up_late(faults, job.runs[j + 1])) then
        cause = cause_of_repeat(faults, earlier, later)
      end
    end
    count(verdict.counts, "repeated")
    if cause then
      count(verdict.causes, cause)
    else
      violate(verdict, "unexplained", "job %s ran again on %s at %.3f, for no fault", job.id, later.worker, later.at)
    end
  end
end

---@param verdict chaos.Verdict
---@param job chaos.Job
---@return boolean finished
local function check_fate(verdict, job)
  local finished = false
  for _, run in ipairs(job.runs) do
    finished = finished or run.ended ~= nil
  end
  if job.answer == "accepted" then
    count(verdict.counts, "accepted")
    if finished then
      count(verdict.counts, "finished")
    else
      violate(verdict, "lost", "job %s was accepted, and never finished", job.id)
    end
  elseif job.answer == "duplicate" then
    violate(verdict, "misreported", "job %s was sent once, and called a duplicate", job.id)
  elseif job.answer ~= "doubtful" and job.runs[1] then
    violate(verdict, "misreported", "job %s ran, although it was %s", job.id, job.answer or "never enqueued")
  elseif job.answer then
    count(verdict.counts, job.answer)
  end
  return finished
end

--- Redis's own totals show a trim that counted twice, or for a job that never ended, even if its worker was killed
--- before it could say so. After a rollback they may lack jobs that ran, but never an accepted one.
---@param verdict chaos.Verdict
---@param totals table<string, number>
---@param finished integer accepted or not
---@param rolled_back boolean
local function check_totals(verdict, totals, finished, rolled_back)
  local least = rolled_back and verdict.counts.finished or finished
  for _, name in ipairs({ "queued", "done" }) do
    if not totals[name] or totals[name] < least or totals[name] > finished then
      violate(verdict, "miscounted", "Redis has %s = %s, for %d finished jobs", name, tostring(totals[name]), finished)
    end
  end
  for _, name in ipairs({ "died", "lost", "expired", "cancelled", "superseded" }) do
    if (totals[name] or 0) > 0 then
      violate(verdict, "miscounted", "Redis has %s = %d", name, totals[name])
    end
  end
end

---@param events chaos.Event[] in the order of time
---@return chaos.Verdict
function checker.check(events)
  local jobs, faults, totals = gather(events)
  local counts = { accepted = 0, finished = 0, repeated = 0, lost = 0, stale = 0, unexplained = 0, faults = #faults }
  local verdict, finished = { counts = counts, causes = {}, kinds = {}, violations = {} }, 0
  for _, fault in ipairs(faults) do
    count(verdict.kinds, fault.subject)
  end
  for _, job in ipairs(jobs) do
    finished = finished + (check_fate(verdict, job) and 1 or 0)
    check_runs(verdict, faults, job)
  end
  check_totals(verdict, totals, finished, fault_between(faults, ROLLBACK, 0, math.huge) ~= nil)
  return verdict
end

return checker
