-- A job runs again only if its handler asked for that or a fault explains it, and only its last holder finishes it.
local excuses = require("spec.chaos.checks.excuses")

local between = excuses.between

--- A stopped worker that wakes up may start a job that it fetched before, and that has since gone to another.
---@param history chaos.History
---@param run chaos.Run
---@return string?
local function woke_up_late(history, run)
  return between(history, excuses.STOP, run.at, run.at, run.worker)
end

---@param history chaos.History
---@param earlier chaos.Run
---@param later chaos.Run
---@return string? kind
local function cause_of_repeat(history, earlier, later)
  local untrimmed = not earlier.done
  return untrimmed and between(history, excuses.ON_A_WORKER, earlier.at, later.at, earlier.worker)
    or not later.done and woke_up_late(history, later)
    or between(history, excuses.ROLLBACK, earlier.at, later.at)
    or untrimmed and between(history, excuses.OUTAGE, earlier.at, later.at)
    or nil
end

--- Whether Redis took a trim from a worker whose job had gone to another.
---@param history chaos.History
---@param earlier chaos.Run
---@param later chaos.Run
---@return boolean
local function is_stale(history, earlier, later)
  local superseded = later.done or not woke_up_late(history, later)
  return earlier.done ~= nil and superseded and not between(history, excuses.ROLLBACK, earlier.at, later.at) or false
end

---@param history chaos.History
---@param verdict chaos.Verdict
---@param id string
---@param runs chaos.Run[] the last is the repeat
local function check_repeat(history, verdict, id, runs)
  local later, cause, stale = runs[#runs], nil, false
  for j = #runs - 1, 1, -1 do
    local earlier = runs[j]
    if is_stale(history, earlier, later) then
      stale = true
      verdict:violate("stale", "%s finished job %s, which had gone to %s", earlier.worker, id, later.worker)
    end
    -- A late start says nothing about who held the job, so the run before that one is the one to explain.
    if not cause and (j == #runs - 1 or woke_up_late(history, runs[j + 1])) then
      cause = cause_of_repeat(history, earlier, later)
    end
  end
  verdict:count("repeated")
  if cause then
    verdict.causes[cause] = (verdict.causes[cause] or 0) + 1
  elseif not stale then
    verdict:violate("unexplained", "job %s ran again on %s at %.3f, for no fault", id, later.worker, later.at)
  end
end

---@param history chaos.History
---@param verdict chaos.Verdict
return function(history, verdict)
  for _, job in ipairs(history.jobs) do
    local runs = {}
    for _, run in ipairs(job.runs) do
      runs[#runs + 1] = not run.again and run or nil
      if runs[2] and not run.again then
        check_repeat(history, verdict, job.id, runs)
      end
    end
  end
end
