-- Turns what a handler did into the outcome that is reported to Redis.
local core = require("jobq.core")
local letters = require("jobq.protocol.letters")
local protocol = require("jobq.protocol.workflow")

--- What the core knows of a run.
---@class jobq.Run
---@field keep boolean
---@field timeout number
---@field batch_limit? integer the size of the largest batch that the job may join, since one has failed
---@field abandoned? boolean the watchdog has recorded its outcome, which another worker may have announced
---@field has_checkpoints? boolean
---@field has_parent? boolean
---@field has_tags? boolean
---@field interruption? "timeout"|"shutdown"

local recorder = {}

local OUTCOME, WAIT = letters.OUTCOME, letters.WAIT
local IS_FAILURE = { failed = true, fatal = true, split = true }
local TOGETHER = { failed = OUTCOME.failed_together, fatal = OUTCOME.fatal_together }

---@param log jobq.Log
---@param job table
---@param result jobq.Outcome
---@param run jobq.Run
---@return string outcome
---@return string? note
local function encode(log, job, result, run)
  if result.kind == "later" or result.kind == "throttled" then
    return OUTCOME[result.kind], ("%.0f"):format(result.seconds * 1000)
  elseif result.kind == "deferred" then
    return OUTCOME.deferred
  elseif result.kind == "split" then
    return OUTCOME.split, ("%d"):format(result.count)
  elseif result.kind == "suspended" then
    return OUTCOME.suspended, result.ticket and WAIT.limiter .. result.ticket or WAIT.checkpoint .. result.key
  elseif result.kind == "handed_back" then
    return OUTCOME.interrupted
  elseif result.unhandled then
    return OUTCOME.unhandled, "0:" .. result.message
  elseif result.kind ~= "done" then
    local traceback = result.traceback or ""
    local pause = result.seconds and ("/%.0f"):format(math.abs(result.seconds) * 1000) or ""
    local note = #traceback .. pause .. (result.timed_out and "!:" or ":") .. traceback .. result.message
    return (result.together and TOGETHER or OUTCOME)[result.kind], note
  elseif not run.keep and (run.has_parent or run.has_checkpoints or run.has_tags) then
    return OUTCOME.done_with_ties, result.packed
  elseif not run.keep then
    return OUTCOME.done
  elseif result.packed or type(result.result) == "nil" then
    return OUTCOME.done_with_record, result.packed
  end
  local packed, problem = core.pack(result.result, "result")
  if not packed then
    log("error", "job %s of queue %s is done, but its result is not kept: %s", job.id, job.queue, problem)
  end
  return OUTCOME.done_with_record, packed
end

--- A parent depends on its child's result, so one that cannot be stored is the child's failure.
---@param result jobq.Outcome
---@return jobq.Outcome
local function pack_for_parent(result)
  if result.kind ~= "done" or type(result.result) == "nil" then
    return result
  end
  local packed, problem = core.pack(result.result, "the result for its parent")
  if not packed then
    return { kind = "fatal", message = problem }
  end
  return { kind = "done", result = result.result, packed = packed }
end

--- An interruption overrides whatever the handler returned or raised.
---@param run jobq.Run
---@param result jobq.Outcome
---@return jobq.Outcome
function recorder.outcome_of(run, result)
  if run.interruption == "shutdown" then
    return { kind = "interrupted" }
  elseif run.interruption then
    local message = ("timeout: still running after %g s"):format(run.timeout)
    return { kind = "failed", message = message, traceback = result.traceback, timed_out = true }
  end
  return result
end

--- The jobs in hand may be among those that are throttled, so they go back. A job with no group throttles its queue,
--- whose other partitions hear of it with their next sync.
---@param source jobq.Source
---@param job table
---@param seconds number
local function throttle(source, job, seconds)
  for _, each in ipairs(job.group and { source } or source.queue.sources) do
    each.claims:hand_back(each.number)
    if each ~= source then
      each:throttle(seconds)
    end
  end
end

---@param worker jobq.Worker
---@param entry jobq.Entry
---@param result jobq.Outcome
function recorder.record(worker, entry, result)
  local claim = entry.claim
  local position = entry.position
  local job = entry.job
  local claims = claim.source.claims
  if entry.run.has_parent and not protocol.parse_undo_id(entry.id) then
    result = pack_for_parent(result)
  end
  if result.kind == "interrupted" then
    worker._log("warn", "job %s of queue %s outlasted the grace period, and is handed back", job.id, job.queue)
    return claims:record(claim, position, OUTCOME.interrupted)
  elseif (result.kind ~= "done" or worker._listeners.done) and not entry.run.abandoned then
    claim:keep_outcome(position, job, result)
  end
  if IS_FAILURE[result.kind] and not result.unhandled then
    claims:count_failure(claim.partition, job.name)
  end
  claims:record(claim, position, encode(worker._log, job, result, entry.run))
  if result.kind == "throttled" then
    throttle(claim.source, job, result.seconds)
  end
end

--- Tells whether an outcome ends its job, so that an ordered group goes on behind it.
---@param job table
---@param result jobq.Outcome
---@return boolean
local function ends_job(job, result)
  local is_last_failure = result.kind == "failed" and not result.unhandled and job.attempt >= job.attempts
  return result.kind == "done" or not result.together and (result.kind == "fatal" or is_last_failure)
end

--- The jobs of a batch that were not resolved share its outcome. In an ordered group, a shared failure charges none:
--- they go back, for batches of half the size. There, the jobs after one that has to run again go back behind it.
---@param worker jobq.Worker
---@param entries jobq.Entry[]
---@param result jobq.Outcome
function recorder.record_batch(worker, entries, result)
  local shared, in_order = result, result
  if entries[2] and (result.kind == "failed" or result.kind == "fatal") then
    shared = { kind = result.kind, message = result.message, traceback = result.traceback, seconds = result.seconds }
    shared.timed_out = result.timed_out
    shared.together = true
    in_order = { kind = "split", count = math.ceil(#entries / 2) }
  end
  local stopped = {}
  for _, entry in ipairs(entries) do
    local group = entry.claim.is_ordered and entry.job.group
    local own = entry.outcome or group and in_order or shared
    if stopped[group] and own.kind ~= "split" then
      entry.claim.source.claims:record(entry.claim, entry.position, OUTCOME.interrupted)
    else
      recorder.record(worker, entry, own)
    end
    if group and not ends_job(entry.job, own) then
      stopped[group] = true
    end
  end
end

return recorder
