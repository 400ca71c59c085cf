-- Everything but a plain success: the mark that the runner records, and the logs and events once Redis has it.
local core = require("jobq.core")
local outcome = require("jobq.worker.outcome")

local judge = {}

local EVENTS = { d = "done", r = "retry", x = "dead" }

---@param how string
---@param first any
---@param second any
---@param timeout number
---@return jobq.Outcome
local function outcome_of(how, first, second, timeout)
  if how == "unreadable" then
    return { kind = "fatal", message = second.err and "damaged details: the key is not a hash" or first }
  end
  local result = outcome.of_call(how == "returned", first, second)
  if how == "timed out" then
    return {
      kind = "failed",
      message = ("timeout: still running after %g s"):format(timeout),
      traceback = result.traceback,
    }
  end
  return result
end

--- Makes the function that src/runner.c calls. The marks are those of src/scripts/shared/outcome.lua.
---@param log jobq.Log
---@return function
function judge.new(log)
  return function(claim, position, job, how, first, second, keep, timeout)
    if how == "unreadable" and #second == 0 and not second.err then
      return "m"
    elseif how == "shut down" then
      log("warn", "job %s of queue %s outlasted the grace period, and is handed back", job.id, job.queue)
      return "u"
    end
    local result = outcome_of(how, first, second, timeout)
    claim.judged = claim.judged or {}
    claim.judged[position] = { job = job, outcome = result }
    if result.kind == "later" then
      return "l", ("%.0f"):format(result.seconds * 1000)
    elseif result.kind ~= "done" then
      local traceback = result.traceback or ""
      return result.kind == "fatal" and "x" or "f", #traceback .. ":" .. traceback .. result.message
    elseif not keep or type(result.result) == "nil" then
      return keep and "k" or "d"
    end
    local packed, problem = core.pack(result.result, "result")
    if not packed then
      log("error", "job %s of queue %s is done, but its result is not kept: %s", job.id, job.queue, problem)
    end
    return "k", packed
  end
end

---@param worker jobq.Worker
---@param event string
---@param job table
---@param value any
local function emit(worker, event, job, value)
  for _, listener in ipairs(worker._listeners[event] or {}) do
    local ok, problem = pcall(listener, job, value)
    if not ok then
      worker._log("error", "a '%s' listener failed: %s", event, outcome.describe(problem))
    end
  end
end

---@param worker jobq.Worker
---@param verdict string
---@param job table
---@param result jobq.Outcome
local function announce(worker, verdict, job, result)
  if verdict == "r" or verdict == "x" or verdict == "s" and result.message then
    local level, fate = verdict == "x" and "error" or "warn", verdict == "x" and "is dead after" or "failed on"
    worker._log(
      level,
      "job %s (%s) of queue %s %s attempt %d: %s",
      job.id,
      job.name,
      job.queue,
      fate,
      job.attempt,
      result.message
    )
  end
  if EVENTS[verdict] then
    emit(worker, EVENTS[verdict], job, verdict ~= "d" and result.message or result.result)
  end
end

--- Reports what Redis made of a claim's jobs.
---@param worker jobq.Worker
---@param claim jobq.Claim
---@param verdicts string
function judge.conclude(worker, claim, verdicts)
  local queue = claim.post.queue.name
  for position in verdicts:gmatch("()m") do
    worker._log(
      "warn",
      "job %s of queue %s is lost: its details are gone; is Redis evicting keys?",
      claim.ids[position],
      queue
    )
  end
  if verdicts:find("!", 1, true) then
    worker._log("warn", "the lease on queue %s was lost, so what this worker did meanwhile is discarded", queue)
  end
  for position = 1, claim.judged and #verdicts or 0 do
    local judged = claim.judged[position]
    if judged then
      announce(worker, verdicts:sub(position, position), judged.job, judged.outcome)
    end
  end
end

return judge
