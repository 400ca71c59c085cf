-- What holds a job up: its own wait, its group or its queue. Each gives a reason, a sentence, and perhaps an end.
local log = require("jobq.util.log")
local text = require("jobq.util.text")
local workflow_record = require("jobq.queue.workflow_record")

local holds = {}

---@class jobq.Hold
---@field reason string
---@field message string
---@field ends_at? number

local SENTENCES = {
  scheduled = "It was enqueued for a later time.",
  debounce = "It is debounced.",
  later = "Its handler has put it off, or has found no room in Redis for its children.",
  unhandled = "No worker has a handler for its name. It uses no attempts, and is dead after 24 hours.",
  sleep = "It sleeps after its last step.",
  children = "It waits for its children to end.",
  suspect = "It was in flight at several crashes, and waits until fewer such jobs are running.",
}

local MAX_NAMED = 3

---@param names string[]
---@return string
local function describe_signals(names)
  if not names[2] then
    return ("It waits for the signal '%s'."):format(log.printable(names[1] or ""))
  end
  local listed = log.printable(table.concat(names, "', '", 1, math.min(#names, MAX_NAMED)))
  local rest = #names > MAX_NAMED and (" and %d more"):format(#names - MAX_NAMED) or ""
  return ("It waits for one of the signals '%s'%s."):format(listed, rest)
end

--- Says why a job is delayed or blocked. It needs nothing but the record, so a list can say it of each.
---@param job jobq.Record
---@return jobq.Hold
function holds.of_record(job)
  local options, reason = job.opts or {}, job.reason or "scheduled"
  local message = SENTENCES[reason] or SENTENCES.scheduled
  local step = workflow_record.failed_step(job)
  if reason == "signal" then
    return { reason = reason, message = describe_signals(job.signals or {}), ends_at = job.timeout_at }
  elseif reason == "limiter" then
    message = ("It waits for its turn at the limiter '%s'."):format(log.printable(job.limiter or ""))
  elseif reason == "backoff" and step then -- The step may have attempts of its own.
    message = ("Attempt %d failed in the step '%s', and it waits for its retry."):format(
      job.attempt,
      log.printable(step)
    )
  elseif reason == "backoff" then
    message = ("Attempt %d of %s failed, and it waits for its retry."):format(
      job.attempt,
      text.count(options.attempts or 3)
    )
  elseif reason == "debounce" and options.debounce then
    message = ("It is debounced: it starts %s after the last request."):format(text.exact_duration(options.debounce))
  end
  return { reason = reason, message = message, ends_at = job.state == "delayed" and job.run_at or nil }
end

--- Says why a group starts no job now or, given the id of one that is waiting, why it does not start that one.
---@param state jobq.GroupState
---@param id? string
---@return jobq.Hold?
function holds.of_group(state, id)
  if state.paused then
    return { reason = "paused", message = "Its group is paused." }
  elseif state.throttled_until then
    local message = ("Its group is throttled for %.1f s more."):format(state.throttled_for)
    return { reason = "throttled", message = message, ends_at = state.throttled_until }
  elseif state.ordered and state.head and state.head ~= id and (id or state.held) then
    local message = ("Its group is ordered, and it is behind the job '%s'."):format(log.printable(state.head))
    return { reason = "ordered", message = message }
  elseif state.full then
    return { reason = "concurrency", message = ("Its group is full, with %d running."):format(state.running) }
  elseif state.rate_wait > 0 then
    local message = ("Its group's rate allows no job for %.1f s more."):format(state.rate_wait)
    return { reason = "rate", message = message, ends_at = state.now + state.rate_wait }
  end
end

--- Says what keeps a waiting job from starting, where its id and its group do not.
---@param stats table
---@param settings table as they are stored
---@param share? {running: integer, limit: integer}|false of the job's partition in the queue's concurrency
---@return jobq.Hold
function holds.of_queue(stats, settings, share)
  if stats.paused then
    return { reason = "paused", message = "Its queue is paused." }
  elseif stats.throttled_until then
    return { reason = "throttled", message = "A handler has throttled its queue.", ends_at = stats.throttled_until }
  elseif stats.workers == 0 then
    return { reason = "no_worker", message = "No worker serves its queue." }
  elseif settings.concurrency and stats.running >= settings.concurrency then
    local message = ("Its queue is at its concurrency of %s."):format(text.count(settings.concurrency))
    return { reason = "concurrency", message = message }
  elseif share and share.running >= share.limit then
    local message = ("Its partition is at its share of the queue's concurrency: %s."):format(text.count(share.limit))
    return { reason = "concurrency", message = message }
  elseif settings.rate then
    local template = "It waits for its turn in a queue that starts at most %s per %s."
    local message = template:format(text.counted(settings.rate, "job"), text.exact_duration(settings.per / 1000))
    return { reason = "rate", message = message }
  end
  return { reason = "turn", message = "It waits for its turn, and for a worker with a free slot." }
end

return holds
