-- What a failed or postponed run leaves for the next one: the reserved fields that transitions/finish.lua sets.
local letters = require("jobq.protocol.letters")
local story = require("store.story")
local unhandled = require("store.unhandled")

local retry = {}

local OUTCOME = letters.OUTCOME
local NOTE = "^(%d+)/?(%d*)(!?):()"
local MAX_BACKOFF = 3600 * 1000
local GOLDEN_RATIO = 0.6180339887 -- Steps of this length spread a batch's jitter evenly.
local UNHANDLED_PATIENCE, FIRST_UNHANDLED_PAUSE, LONGEST_UNHANDLED_PAUSE = 24 * 3600e6, 1e6, 60e6

--- Returns a number from 0 to 1. Redis seeds math.random the same for every script.
---@param call jobq.script.Call
---@param job jobq.script.Job
---@return number
local function next_jitter(call, job)
  local last = call.jitter or tonumber(redis.sha1hex(job.id .. call.stamp):sub(1, 4), 16) / 65536
  call.jitter = (last + GOLDEN_RATIO) % 1
  return call.jitter
end

--- The pause doubles or comes from a list, and gets up to a quarter added.
---@param options jobq.script.Header
---@param failures number
---@param jitter number from 0 to 1
---@return number microseconds
local function backoff(options, failures, jitter)
  local pauses, factor = options.pauses, 1 + jitter / 4
  if pauses then
    return pauses[math.min(failures, #pauses)] * factor * 1000
  end
  local most = options.backoff_max or math.max(MAX_BACKOFF, options.backoff)
  return math.min(options.backoff * 2 ^ math.min(failures - 1, 40) * factor, most) * 1000
end

--- A deploy may bring the handler, so the job is put off without using an attempt, for a day.
---@param call jobq.script.Call
---@param job jobq.script.Job
---@param message string
---@return table fields
local function without_handler(call, job, message)
  local since = unhandled.since(job) or call.now
  local waited = math.max(call.now - since, 0)
  if waited >= UNHANDLED_PATIENCE then
    return { failures = job.failures + 1, error = message, traceback = false, unhandled = false }
  end
  unhandled.note(call, job)
  return {
    reason = "unhandled",
    run_at = math.floor(call.now + math.min(FIRST_UNHANDLED_PAUSE + waited / 2, LONGEST_UNHANDLED_PAUSE)),
    failures = job.failures,
    error = message,
    traceback = false,
    unhandled = since,
  }
end

---@param call jobq.script.Call
---@param job jobq.script.Job
---@param outcome string
---@param note string milliseconds for `later`; otherwise the traceback's length, perhaps a slash and the pause
--- that the handler named, "!" after a timeout, a colon, the traceback and the message
---@return table fields without `run_at`, the job is dead
function retry.fields(call, job, outcome, note)
  if outcome == OUTCOME.later then
    local run_at = call.now + tonumber(note) * 1000
    -- stylua: ignore
    return {
      reason = "later", run_at = run_at, failures = job.failures, expires = false, progress = false, unhandled = false,
    }
  end
  local length, pause, timed_out, at = note:match(NOTE)
  local message_at = at + length
  local message = note:sub(message_at)
  if outcome == OUTCOME.unhandled then
    return without_handler(call, job, message)
  end
  local failures = job.failures + 1
  -- Naming the fields that follow gives the table its size at once.
  -- stylua: ignore
  local fields = {
    failures = failures, traceback = length ~= "0" and note:sub(at, message_at - 1),
    expires = false, unhandled = false, failed_step = job.last_step or false,
    error = nil, history = nil, reason = nil, progress = nil, run_at = nil,
  }
  if not job.broken then -- Otherwise jobs.own has said what the key held.
    fields.error = message
  end
  if job.worker ~= nil then
    local how = outcome == OUTCOME.crashed and "crashed" or timed_out == "!" and "timeout" or "failed"
    fields.history = story.with_run(call, job, how, fields.error)
  end
  local options, counted = call:ask("retry_rule", job, fields)
  options = options or job.header
  counted = counted or failures
  if outcome == OUTCOME.fatal or counted >= options.attempts then
    return fields
  end
  fields.reason = "backoff"
  fields.progress = false
  if outcome == OUTCOME.crashed then
    fields.run_at = call.now
    fields.suspects = 1
  elseif pause ~= "" then
    fields.run_at = call.now + pause * 1000
  else
    fields.run_at = math.floor(call.now + backoff(options, counted, next_jitter(call, job)))
  end
  return fields
end

--- Returns a job's history with a failure of its whole batch, which uses no attempt.
---@param call jobq.script.Call
---@param job jobq.script.Job
---@param note string
---@return string
function retry.history_of_batch(call, job, note)
  local length, _, timed_out, at = note:match(NOTE)
  local message = at and note:sub(at + length) or "its batch failed as a whole"
  return story.with_run(call, job, timed_out == "!" and "timeout" or "failed", message)
end

return retry
