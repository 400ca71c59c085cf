-- Redis's clock. Times are microseconds, and durations in headers and settings are milliseconds.
local format = string.format
local time = redis.call("TIME")
local clock = { now = time[1] * 1000000 + time[2] }

--- Writes a whole number exactly. Lua's own conversion keeps only 14 digits, and Redis's is slow.
---@param number number
---@return string
function clock.digits(number)
  return format("%d", number)
end

--- Writes a time so that the order of the texts is that of the times.
---@param number number
---@return string
function clock.rank(number)
  return format("%016d", number)
end

clock.stamp = clock.digits(clock.now)

local last = clock.now

--- Returns a time that is a microsecond later at each call, so that what a script adds to a sorted set stays in order.
---@return number
function clock.unique()
  last = last + 1
  return last
end

return clock
