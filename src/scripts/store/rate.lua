-- A rate limit's log.
--
-- The list has an entry for each of the latest fetched jobs, newest first: the time by which the job has to start, or
-- else be handed back. A job may be fetched once the entry `n` before it is `per` old, so no more than `n` start in any
-- window.
local numbers = require("store.numbers")

local rate = {}

local MAX_TRIMMED = 2000
local MAX_NEEDED = 12000 -- No worker gets more milliseconds to start a job in, whatever it asks for.
local START_SHARE, MAX_START = 0.01, 1000 -- A job gets this share of `per` to start in, up to so many milliseconds.

---@class jobq.script.Rate
---@field key string
---@field n number
---@field per number milliseconds

--- The jobs of a fetch that count against one rate.
---@alias jobq.script.Spending {limit: jobq.script.Rate, count: number}

--- Returns the time from which the rate allows more jobs.
---@param limit jobq.script.Rate
---@param count? number 1 by default
---@return number
function rate.opens_at(limit, count)
  local entry = tonumber(redis.call("LINDEX", limit.key, limit.n - (count or 1)))
  return entry and entry + limit.per * 1000 or 0
end

--- Drops a log that was written by a clock which has gone back since, and tells whether it has. The caller then has to
--- start nothing for one period.
---@param call jobq.script.Call
---@param limit jobq.script.Rate
---@return boolean
function rate.drop_if_ahead(call, limit)
  local is_ahead = (tonumber(redis.call("LINDEX", limit.key, "0")) or 0) > call.now + (MAX_NEEDED + 1000) * 1000
  if is_ahead then
    redis.call("UNLINK", limit.key)
  end
  return is_ahead
end

--- Returns how many of the jobs wanted may be fetched now.
---@param call jobq.script.Call
---@param limit jobq.script.Rate
---@param want number
---@return number
function rate.room(call, limit, want)
  local least, most = 0, math.min(want, limit.n)
  local count = most -- All are allowed most of the time, so the search begins there.
  while least < most do
    if rate.opens_at(limit, count) <= call.now then
      least = count
    else
      most = count - 1
    end
    count = math.ceil((least + most) / 2)
  end
  return least
end

---@param call jobq.script.Call
---@param spending jobq.script.Spending
---@param start_by number
---@return number start_by as it was stored
local function record(call, spending, start_by)
  local limit, entries = spending.limit, {}
  local time = math.max(start_by, tonumber(redis.call("LINDEX", limit.key, "0")) or 0) -- The list has to stay in order.
  local entry = numbers.digits(time)
  for i = 1, spending.count do
    entries[i] = entry
  end
  local excess = redis.call("LPUSH", limit.key, unpack(entries)) - limit.n
  if excess > 0 then
    redis.call("RPOP", limit.key, math.min(excess, MAX_TRIMMED))
  end
  redis.call("PEXPIRE", limit.key, limit.per + math.ceil((time - call.now) / 1000) + 1)
  return time
end

--- Counts the jobs of a fetch against their rates.
---@param call jobq.script.Call
---@param list jobq.script.Spending[]
---@param needed number milliseconds that the worker needs to start a job
---@return string start_by
function rate.spend(call, list, needed)
  local allowed, earliest = MAX_START, math.huge
  for _, spending in ipairs(list) do
    allowed = math.min(allowed, spending.limit.per * START_SHARE)
  end
  local start_by = call.now + math.floor(math.max(math.min(needed, MAX_NEEDED), allowed) * 1000)
  for _, spending in ipairs(list) do
    earliest = math.min(earliest, record(call, spending, start_by))
  end
  return numbers.digits(earliest)
end

--- Takes jobs that were handed back unstarted out of the count.
---@param key string
---@param count number
---@param start_by string
function rate.refund(key, count, start_by)
  redis.call("LREM", key, count, start_by)
end

return rate
