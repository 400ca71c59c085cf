-- Older releases did not store why a job waits. This works it out once, from what they did store.
local backoff = require("store.backoff")
local followups = require("store.followups")
local jobs = require("store.jobs")
local numbers = require("store.numbers")
local optional = require("store.optional")
local paging = require("store.paging")
local protocol = require("jobq.protocol.workflow")

local reasons = {}

local STEP = 500
local NAMES_IN_FIELD = 100
local MAX_BACKOFF, MAX_JITTER = 3600 * 1000, 1.25

--- Tells whether the last checkpoint of a job is a sleep.
---@param call jobq.script.Call
---@param token string
---@return boolean
local function has_slept_last(call, token)
  local key = call.keys.base .. "memory:" .. token
  local count = tonumber(redis.call("HGET", key, "count")) or 0
  local _, kinds = protocol.parse_names(redis.call("HGET", key, "k" .. math.ceil(count / NAMES_IN_FIELD)) or "")
  return kinds[#kinds] == protocol.KIND.sleep
end

--- Returns the longest pause that a job's options allow after its last failure, in microseconds.
---@param job jobq.script.Job
---@return number
local function longest_backoff(job)
  local options, pauses = job.header, job.header.pauses
  if pauses then
    return pauses[math.min(job.failures, #pauses)] * MAX_JITTER * 1000
  end
  local most = options.backoff_max or math.max(MAX_BACKOFF, options.backoff)
  return math.min(options.backoff * 2 ^ math.min(job.failures - 1, 40) * MAX_JITTER, most) * 1000
end

--- Tells whether a job still has the start that its enqueue gave it. A second allows for jobs that share one time.
---@param call jobq.script.Call
---@param job jobq.script.Job
---@return boolean
local function has_first_start(call, job)
  local options = job.header
  local latest = options.at and options.at * 1000 or (tonumber(job.stamp) or 0) + (options.delay or 0) * 1000
  if options.debounce then
    latest = call.now + options.debounce * 1000
  end
  return (job.run_at or 0) <= latest + 1e6
end

--- A sleep or `jobq.later` left an earlier error in place. So a job is in backoff only if one of its own is that long.
--- One that may be asleep counts as that, so that no bulk promote wakes it.
---@param call jobq.script.Call
---@param job jobq.script.Job
---@return string?
local function infer(call, job)
  local unhandled, token = unpack(redis.call("HMGET", job.key, "jobq:unhandled", "jobq:memory"))
  if unhandled then
    return "unhandled"
  elseif token and has_slept_last(call, token) then
    return "sleep"
  elseif job.failures > 0 and (job.run_at or 0) - call.now <= longest_backoff(job) then
    return "backoff"
  elseif job.failures > 0 or token or not has_first_start(call, job) then
    return "later"
  elseif job.header.debounce then
    return "debounce"
  end
end

---@param call jobq.script.Call
---@param cursor string
---@param sets table<string, jobq.script.Finder>
---@param reason_of fun(call: jobq.script.Call, job: jobq.script.Job): string?
---@return string? cursor
local function store_reasons(call, cursor, sets, reason_of)
  local items, following = paging.take(call, paging.sorted({ sets = sets, up_to = "+inf" }), cursor, STEP)
  for _, item in ipairs(items) do
    local job = item.job()
    local reason = job and not job.broken and reason_of(call, job)
    if job and reason then
      jobs.set(call, job, { reason = reason, started = reason == "later" and job.header.dedup < 0 and "1" or nil })
    end
    if job and reason == "backoff" and job.run_at then
      backoff.add(call, { numbers.digits(job.run_at), job.id }, job.run_at)
    end
  end
  return following ~= "" and following or nil
end

---@param call jobq.script.Call
---@param cursor string
---@return string? cursor
function reasons.of_delayed(call, cursor)
  return store_reasons(call, cursor, { [call.keys.delayed] = jobs.live }, infer)
end

---@param call jobq.script.Call
---@param cursor string
---@return string? cursor
function reasons.of_followups(call, cursor)
  local key = optional.find(call, "followups")
  return key and store_reasons(call, cursor, { [key] = followups.read }, infer)
end

---@param call jobq.script.Call
---@param cursor string
---@return string? cursor
function reasons.of_blocked(call, cursor)
  return store_reasons(call, cursor, { [call.keys.blocked] = jobs.live }, function()
    return "children"
  end)
end

return reasons
