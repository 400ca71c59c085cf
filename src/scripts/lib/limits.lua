-- What a queue's pause, `concurrency` and `rate` allow now.
--
-- The list `rate` has an entry for each of the latest fetched jobs, newest first: the time by which the job has to
-- start, or else be handed back. A job may be fetched once the entry `n` before it is `per` old, so no more than `n`
-- start in any window.
local clock = require("lib.clock")
local partition = require("lib.partition")
local keys, settings = partition.keys, partition.settings

local limits = {}

local MAX_TRIMMED = 2000
local START_SHARE, MAX_START = 0.01, 1000 -- A job gets this share of `per` to start in, up to so many milliseconds.

--- Returns the microseconds until the rate allows `count` more jobs.
---@param count number
---@return number
local function rate_wait(count)
  local entry = tonumber(redis.call("LINDEX", keys.rate, partition.share(settings.rate) - count))
  return entry and math.max(entry + settings.per * 1000 - clock.now, 0) or 0
end

--- Returns how many of the jobs wanted may be fetched now.
---@param want number
---@return number
function limits.room(want)
  if settings.paused then
    return 0
  elseif settings.concurrency then
    want = math.max(math.min(want, partition.share(settings.concurrency) - require("lib.running").count()), 0)
  end
  if not settings.rate or want == 0 then
    return want
  end
  local least, most = 0, math.min(want, partition.share(settings.rate))
  local count = most -- All are allowed most of the time, so the search begins there.
  while least < most do
    if rate_wait(count) == 0 then
      least = count
    else
      most = count - 1
    end
    count = math.ceil((least + most) / 2)
  end
  return least
end

--- Returns the microseconds until a job may be fetched, or math.huge if that depends on somebody else.
---@return number
function limits.wait()
  if limits.room(1) == 1 then
    return 0
  end
  local wait = settings.rate and not settings.paused and rate_wait(1) or 0
  return wait > 0 and wait or math.huge
end

--- Counts fetched jobs against the rate.
---@param count number
---@param needed number milliseconds that the worker needs to start a job
---@return string start_by
function limits.spend_rate(count, needed)
  local allowed = math.max(needed, math.min(settings.per * START_SHARE, MAX_START))
  local newest = tonumber(redis.call("LINDEX", keys.rate, "0")) or 0
  local start_by = math.max(clock.now + math.floor(allowed * 1000), newest) -- The list has to stay in order.
  local entry, entries = clock.digits(start_by), {}
  for i = 1, count do
    entries[i] = entry
  end
  local excess = redis.call("LPUSH", keys.rate, unpack(entries)) - partition.share(settings.rate)
  if excess > 0 then
    redis.call("RPOP", keys.rate, math.min(excess, MAX_TRIMMED))
  end
  redis.call("PEXPIRE", keys.rate, settings.per + math.ceil((start_by - clock.now) / 1000) + 1)
  return entry
end

--- Takes jobs that were handed back unstarted out of the count.
---@param count number
---@param start_by string
function limits.refund_rate(count, start_by)
  redis.call("LREM", keys.rate, count, start_by)
end

return limits
