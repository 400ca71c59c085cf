-- When a job that is being enqueued may start. Redis orders equal scores by id, so jobs that ask for one time get
-- consecutive microseconds from it on.
local clock = require("lib.clock")
local keys = require("lib.partition").keys

local MILLISECOND = 1000 -- `at` is a whole number of these.

local last_given = {} ---@type table<number, number|false> by `at`, in this script; false if such jobs start now

--- Returns the latest start that a delayed job may have for a time. If the jobs for it have overflowed its
--- millisecond, a key names the one that they have reached.
---@param at number
---@return number
local function find_last_given(at)
  local reached = tonumber(redis.call("GET", keys.crowded .. clock.digits(at))) or at
  local from, to = clock.digits(reached), clock.digits(reached + MILLISECOND - 1)
  local last = redis.call("ZREVRANGEBYSCORE", keys.delayed, to, from, "WITHSCORES", "LIMIT", "0", "1")[2]
  return tonumber(last) or reached - 1
end

---@param at number
---@return number?
local function next_start(at)
  if last_given[at] == false then
    return nil
  end
  local last = last_given[at] or find_last_given(at)
  -- If the time has passed, earlier jobs for it may not have been made ready yet. This one must not overtake them.
  if last < clock.now and redis.call("ZCOUNT", keys.delayed, clock.digits(at), clock.stamp) == 0 then
    last_given[at] = false
    return nil
  end
  local start = math.max(last, clock.now) + 1
  local reached = start - start % MILLISECOND
  if reached > math.max(last, at) then
    local life = math.ceil((start - clock.now) / MILLISECOND) + 1000
    redis.call("SET", keys.crowded .. clock.digits(at), clock.digits(reached), "PX", clock.digits(life))
  end
  last_given[at] = start
  return start
end

--- Returns nil if the job may start now.
---@param header jobq.script.Header
---@param since number when the first of the debounced requests came
---@return number?
return function(header, since)
  if header.debounce then
    return math.min(clock.now + header.debounce * 1000, since + (header.debounce_max or math.huge) * 1000)
  elseif header.at then
    return next_start(header.at * MILLISECOND)
  end
  return header.delay > 0 and clock.unique() - 1 + header.delay * 1000 or nil
end
