-- Which faults excuse what. All others must go unnoticed: cut connections, flushed scripts, moving slots, latency, a
-- full Redis, a clock that goes back, and deploys.
local excuses = {
  ON_A_WORKER = { kill = true, poison = true, stop = true },
  STOP = { stop = true },
  ROLLBACK = { failover = true, crash = true }, -- The new primary may lack the last writes.
  OUTAGE = { restart = true, silence = true },
}

-- A worker acts on what it fetched before a fault for a moment after it, and reports a job a moment after its end.
local AFTERMATH = 1

--- The kind of a fault that was in effect between two times: the last to begin by the first, or else the next.
---@param history chaos.History
---@param kinds table<string, boolean>
---@param from number
---@param to number
---@param worker? string its target
---@return string?
function excuses.between(history, kinds, from, to, worker)
  local kind
  for _, fault in ipairs(history.faults) do
    if kinds[fault.kind] and fault.since <= to and fault.at + AFTERMATH >= from then
      kind = (not worker or fault.worker == worker) and (not kind or fault.since <= from) and fault.kind or kind
    end
  end
  return kind
end

--- The kill that cut a run short.
---@param history chaos.History
---@param run chaos.Run
---@return chaos.Fault?
function excuses.kill_of(history, run)
  for _, fault in ipairs(history.faults) do
    if (fault.kind == "kill" or fault.kind == "poison") and fault.worker == run.worker and fault.at >= run.at then
      return fault
    end
  end
end

--- Until when a run is known to have gone on.
---@param history chaos.History
---@param run chaos.Run
---@return number
function excuses.end_of(history, run)
  return run.ended or math.max((excuses.kill_of(history, run) or {}).since or 0, run.at)
end

--- Tells whether a run had its lease throughout, and its fetch was not rolled back. Limits bind only such runs.
---@param history chaos.History
---@param run chaos.Run
---@return boolean
function excuses.was_leased(history, run)
  local from, to = run.at, excuses.end_of(history, run)
  if excuses.between(history, excuses.ROLLBACK, from, to) then
    return false
  end
  return run.done ~= nil
    or not excuses.between(history, excuses.STOP, from, to, run.worker)
      and not excuses.between(history, excuses.OUTAGE, from, to)
end

--- The seconds between two times in which no fault was on Redis. A worker that was cut off recovers nothing for a lease
--- more.
---@param history chaos.History
---@param lease number
---@param from number
---@param to number
---@return number
function excuses.calm_between(history, lease, from, to)
  local seconds = 0
  for _, fault in ipairs(history.faults) do
    if fault.worker == "-" then
      local cut_off = excuses.OUTAGE[fault.kind] or excuses.ROLLBACK[fault.kind]
      seconds = seconds + math.max(math.min(fault.since, to) - from, 0)
      from = math.max(from, fault.at + (cut_off and lease or 0))
    end
  end
  return seconds + math.max(to - from, 0)
end

return excuses
