-- The line at a gate. Waiters stand in *lanes*, one for each partition and group: the sorted set lane:GATE:LANE has
-- their tokens by their numbers. The sorted set line:GATE has each lane by the number of its first.
--
-- A lane is *stalled* while a job that was woken from it finds no worker. It is out of the line then, so that the
-- others go on, and no more of its jobs are woken in vain. The hash `stalls` counts those jobs.
local gates = require("features.limiters.gates")
local numbers = require("store.numbers")

local lines = {}

---@param at jobq.script.Desk
---@param id string a gate's
---@param lane string
---@return string
local function key_of(at, id, lane)
  return at.base .. "lane:" .. id .. ":" .. lane
end

---@param key string
---@return string? member
---@return number? score
local function first_of(key)
  local first = redis.call("ZRANGE", key, "0", "0", "WITHSCORES")
  return first[1], tonumber(first[2])
end

--- Returns the token and the number of the first in a lane, or else in the whole line, and its lane.
---@param at jobq.script.Desk
---@param gate jobq.script.Gate
---@param lane? string
---@return string? token
---@return number? number
---@return string? lane
function lines.first(at, gate, lane)
  lane = gate.counts.waiting > 0 and (lane or first_of(at.base .. "line:" .. gate.id)) or nil
  if not lane then
    return nil
  end
  local token, number = first_of(key_of(at, gate.id, lane))
  return token, number, lane
end

--- Gives a lane its place in the line.
---@param at jobq.script.Desk
---@param gate jobq.script.Gate
---@param lane string
function lines.update(at, gate, lane)
  local _, number = first_of(key_of(at, gate.id, lane))
  if number and redis.call("HEXISTS", at.base .. "stalls", gate.id .. lane) == 0 then
    redis.call("ZADD", at.base .. "line:" .. gate.id, numbers.digits(number), lane)
  else
    redis.call("ZREM", at.base .. "line:" .. gate.id, lane)
  end
  gates.stir(at, gate)
end

---@param at jobq.script.Desk
---@param gate jobq.script.Gate
---@param waiter {token: string, lane: string, number: number}
function lines.add(at, gate, waiter)
  redis.call("ZADD", key_of(at, gate.id, waiter.lane), numbers.digits(waiter.number), waiter.token)
  lines.update(at, gate, waiter.lane)
end

---@param at jobq.script.Desk
---@param gate jobq.script.Gate
---@param waiter {token: string, lane: string}
function lines.remove(at, gate, waiter)
  redis.call("ZREM", key_of(at, gate.id, waiter.lane), waiter.token)
  lines.update(at, gate, waiter.lane)
end

--- Counts a waiter among those that stall its lane at each of its gates, or no longer.
---@param at jobq.script.Desk
---@param waiter jobq.script.Waiter
---@param sign 1|-1
function lines.stall(at, waiter, sign)
  for _, want in ipairs(waiter.wants) do
    local field = want.gate .. waiter.lane
    if redis.call("HINCRBY", at.base .. "stalls", field, sign) <= 0 then
      redis.call("HDEL", at.base .. "stalls", field)
    end
    lines.update(at, gates.get(at, want), waiter.lane)
  end
end

return lines
