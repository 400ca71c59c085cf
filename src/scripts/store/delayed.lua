-- The sorted set `delayed`, where live jobs wait for their time.
local backoff = require("store.backoff")
local commands = require("store.commands")
local numbers = require("store.numbers")
local wakeup = require("store.wakeup")

local delayed = {}

local BRIEF = 100000 -- A backoff that is no longer than this is over before anybody could look at it.
local MILLISECOND = 1000 -- The option `at` is a whole number of these.

---@param call jobq.script.Call
---@param jobs jobq.script.Job[]
function delayed.add(call, jobs)
  local words, earliest, retries, latest = {}, math.huge, nil, 0
  for i = 1, #jobs do
    local job = jobs[i]
    local run_at = job.run_at --[[@as number]]
    local time = numbers.digits(run_at)
    words[2 * i - 1], words[2 * i] = time, job.id
    if run_at < earliest then
      earliest = run_at
    end
    if (job.restored or job).reason == "backoff" and run_at > call.now + BRIEF then
      retries = retries or {}
      retries[#retries + 1], retries[#retries + 2] = time, job.id
      latest = math.max(latest, run_at)
    end
  end
  commands.variadic("ZADD", call.keys.delayed, words)
  wakeup.due_at(call, earliest)
  if retries then
    backoff.add(call, retries, latest)
  end
end

---@param call jobq.script.Call
---@param ids string[]
function delayed.remove(call, ids)
  commands.variadic("ZREM", call.keys.delayed, ids)
  backoff.remove(call, ids)
end

---@param call jobq.script.Call
---@param count number
function delayed.remove_first(call, count)
  redis.call("ZREMRANGEBYRANK", call.keys.delayed, "0", count - 1)
end

---@param call jobq.script.Call
---@param id string
---@return number?
function delayed.time_of(call, id)
  return tonumber(redis.call("ZSCORE", call.keys.delayed, id))
end

--- Returns the latest start that a delayed job may have for a time. If the jobs for it have overflowed its
--- millisecond, a key names the one that they have reached.
---@param call jobq.script.Call
---@param at number
---@return number
local function find_last_start(call, at)
  local reached = tonumber(redis.call("GET", call.keys.crowded .. numbers.digits(at))) or at
  local from, to = numbers.digits(reached), numbers.digits(reached + MILLISECOND - 1)
  local last = redis.call("ZREVRANGEBYSCORE", call.keys.delayed, to, from, "WITHSCORES", "LIMIT", "0", "1")[2]
  return tonumber(last) or reached - 1
end

--- Redis orders equal scores by id, so jobs that ask for one time get consecutive microseconds from it on.
---@param call jobq.script.Call
---@param at number
---@return number? start nil if the job may start now
local function next_start(call, at)
  call.last_starts = call.last_starts or {} ---@type table<number, number|false> false if such jobs start now
  local last = call.last_starts[at]
  if last == false then
    return nil
  end
  last = last or find_last_start(call, at)
  -- If the time has passed, earlier jobs for it may not have been made ready yet. This one must not overtake them.
  if last < call.now and redis.call("ZCOUNT", call.keys.delayed, numbers.digits(at), call.stamp) == 0 then
    call.last_starts[at] = false
    return nil
  end
  local start = math.max(last, call.now) + 1
  local reached = start - start % MILLISECOND
  if reached > math.max(last, at) then
    local life = math.ceil((start - call.now) / MILLISECOND) + 1000
    redis.call("SET", call.keys.crowded .. numbers.digits(at), numbers.digits(reached), "PX", numbers.digits(life))
  end
  call.last_starts[at] = start
  return start
end

--- Returns when a job that is being enqueued may start, or nil if it may now.
---@param call jobq.script.Call
---@param header jobq.script.Header
---@param since number when the first of the debounced requests came
---@return number?
function delayed.start_time(call, header, since)
  if header.debounce then
    return math.min(call.now + header.debounce * 1000, since + (header.debounce_max or math.huge) * 1000)
  elseif header.at then
    return next_start(call, header.at * MILLISECOND)
  elseif header.delay and header.delay > 0 then
    return call:unique_time() - 1 + header.delay * 1000
  end
end

return delayed
