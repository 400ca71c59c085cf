-- All that one call knows of the limiters, and all that it has yet to write. Its first key is their hash `meta`.
local numbers = require("store.numbers")

local desk = {}

---@class jobq.script.Desk
---@field meta string
---@field base string what the other keys start with
---@field now number by a clock that never goes back, and that differs from call to call
---@field offset number how far that is ahead of Redis's
---@field gates table<string, jobq.script.Gate> those that were read
---@field waiters table<string, jobq.script.Waiter|false> by token, those that were read
---@field stirred jobq.script.Gate[] those whose lines may be able to move
---@field totals table<string, number> changes of the fields of `meta`

---@param call jobq.script.Call
---@return jobq.script.Desk
function desk.read(call)
  local meta, time = call.keys[1], redis.call("TIME")
  local last, stored_offset = unpack(redis.call("HMGET", meta, "clock", "offset"))
  local real, offset = time[1] * 1e6 + time[2], tonumber(stored_offset) or 0
  local now = math.max(real + offset, (tonumber(last) or 0) + 1)
  local base = meta:sub(1, -5)
  return {
    meta = meta,
    base = base,
    now = now,
    offset = now - real,
    gates = {},
    waiters = {},
    stirred = {},
    totals = {},
  }
end

--- The same for a call that writes. Limiters govern work that was accepted, so a full Redis must not stop them.
---@param call jobq.script.Call
---@return jobq.script.Desk
function desk.open(call)
  redis.call("DEL", call.keys[2])
  return desk.read(call)
end

--- Adds to a figure of a limiter.
---@param self jobq.script.Desk
---@param figure "held"|"waiting"|"granted"|"waits"
---@param name string
---@param change number
function desk.count(self, figure, name, change)
  if change ~= 0 then
    local field = figure .. ":" .. name
    self.totals[field] = (self.totals[field] or 0) + change
  end
end

--- Says when a gate, a waiter or a grant is to be looked at.
---@param self jobq.script.Desk
---@param subject string
---@param time number
function desk.plan(self, subject, time)
  redis.call("ZADD", self.base .. "due", numbers.digits(time), subject)
end

--- The same, unless it has a time already.
---@param self jobq.script.Desk
---@param subject string
---@param time number
function desk.plan_once(self, subject, time)
  redis.call("ZADD", self.base .. "due", "NX", numbers.digits(time), subject)
end

---@param self jobq.script.Desk
---@param subject string
function desk.unplan(self, subject)
  redis.call("ZREM", self.base .. "due", subject)
end

---@param self jobq.script.Desk
---@param count number
---@return string[] subjects whose time has come
function desk.due(self, count)
  return redis.call("ZRANGEBYSCORE", self.base .. "due", "-inf", numbers.digits(self.now), "LIMIT", "0", count)
end

--- Writes the clock and the totals.
---@param self jobq.script.Desk
---@return number|false wait microseconds until something is to be looked at
function desk.close(self)
  redis.call("HSET", self.meta, "clock", numbers.digits(self.now), "offset", numbers.digits(self.offset))
  for field, change in next, self.totals do
    if change ~= 0 then
      redis.call("HINCRBY", self.meta, field, numbers.digits(change))
    end
  end
  local first = redis.call("ZRANGE", self.base .. "due", "0", "0", "WITHSCORES")[2]
  return first and math.max(first - self.now, 0) or false
end

return desk
