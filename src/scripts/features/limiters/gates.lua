-- A gate is one key of one limiter. The string gate:GATE has its counts, and the sorted set spent:GATE the costs that
-- count against its rate, each until its score. An idle gate's keys expire.
local desk = require("features.limiters.desk")
local numbers = require("store.numbers")

local gates = {}

local MAX_FORGOTTEN = 1000 -- costs in one call

--- What is stored of a gate.
---@class jobq.script.GateCounts
---@field name string
---@field key string
---@field held number
---@field offered number the cost that is set aside for waiters that have been woken
---@field spent number
---@field spent_until number
---@field waiting number jobs that want it
---@field throttled_until number

---@class jobq.script.Gate
---@field id string
---@field counts jobq.script.GateCounts
---@field held_before number
---@field waiting_before number
---@field is_stirred? boolean

--- Forgets the costs that no longer count against the rate.
---@param at jobq.script.Desk
---@param gate jobq.script.Gate
local function forget_spent(at, gate)
  local counts, key = gate.counts, at.base .. "spent:" .. gate.id
  if counts.spent_until <= at.now then
    redis.call("UNLINK", key)
    counts.spent = 0
    return
  end
  local old = redis.call("ZRANGEBYSCORE", key, "-inf", numbers.digits(at.now), "LIMIT", "0", MAX_FORGOTTEN)
  for _, member in ipairs(old) do
    counts.spent = counts.spent - member:match("^%d+")
  end
  if old[1] then
    redis.call("ZREMRANGEBYRANK", key, "0", #old - 1)
  end
end

--- Reads a gate as it is stored.
---@param at jobq.script.Desk
---@param id string
---@return jobq.script.GateCounts?
function gates.read(at, id)
  local packed = redis.call("GET", at.base .. "gate:" .. id)
  return packed and cmsgpack.unpack(packed) or nil
end

--- Returns a gate that is to be changed. `gates.flush` writes it.
---@param at jobq.script.Desk
---@param named {gate: string, name?: string, key?: string}
---@return jobq.script.Gate
function gates.get(at, named)
  local id = named.gate
  if at.gates[id] then
    return at.gates[id]
  end
  -- stylua: ignore
  local counts = gates.read(at, id) or {
    name = named.name or "", key = named.key or "", held = 0, offered = 0, spent = 0, spent_until = 0, waiting = 0,
    throttled_until = 0,
  }
  local gate = { id = id, counts = counts, held_before = counts.held, waiting_before = counts.waiting }
  at.gates[id] = gate
  if counts.spent > 0 then
    forget_spent(at, gate)
  end
  return gate
end

--- Says that a gate's line may be able to move.
---@param at jobq.script.Desk
---@param gate jobq.script.Gate
function gates.stir(at, gate)
  if not gate.is_stirred and gate.counts.waiting > 0 then
    gate.is_stirred = true
    at.stirred[#at.stirred + 1] = gate
  end
end

--- Changes one of the counts on each gate of some wants.
---@param at jobq.script.Desk
---@param wants jobq.Want[]
---@param count "held"|"offered"|"waiting"
---@param sign 1|-1
function gates.count(at, wants, count, sign)
  for _, want in ipairs(wants) do
    if count ~= "held" or want.concurrency then
      local gate = gates.get(at, want)
      gate.counts[count] = math.max(gate.counts[count] + sign * (count == "waiting" and 1 or want.cost), 0)
      if sign < 0 then
        gates.stir(at, gate)
      end
    end
  end
end

---@param at jobq.script.Desk
---@param want jobq.Want
---@param heeds_offers boolean
---@return boolean
function gates.has_room(at, want, heeds_offers)
  local counts = gates.get(at, want).counts
  local needed = want.cost + (heeds_offers and counts.offered or 0)
  return counts.throttled_until <= at.now
    and counts.held + needed <= (want.concurrency or math.huge)
    and counts.spent + needed <= (want.n or math.huge)
end

--- Returns when a gate that has no room may have some by the clock alone.
---@param at jobq.script.Desk
---@param want jobq.Want
---@return number?
function gates.opens_at(at, want)
  local counts = gates.get(at, want).counts
  if counts.throttled_until > at.now then
    return counts.throttled_until
  elseif counts.spent > 0 and counts.spent + counts.offered + want.cost > (want.n or math.huge) then
    local first = redis.call("ZRANGE", at.base .. "spent:" .. want.gate, "0", "0", "WITHSCORES")[2]
    return tonumber(first) or counts.spent_until
  end
end

---@param want jobq.Want
---@param grant string
---@return string
local function spending_of(want, grant)
  return numbers.digits(want.cost) .. " " .. grant
end

--- Counts a cost against a rate until a time.
---@param at jobq.script.Desk
---@param want jobq.Want
---@param grant string
---@param time number
function gates.spend(at, want, grant, time)
  local counts, key = gates.get(at, want).counts, at.base .. "spent:" .. want.gate
  redis.call("ZADD", key, numbers.digits(time), spending_of(want, grant))
  counts.spent = counts.spent + want.cost
  counts.spent_until = math.max(counts.spent_until, time)
  redis.call("PEXPIRE", key, numbers.digits(math.ceil((counts.spent_until - at.now) / 1000) + 1))
end

--- Takes back a cost that no handler has used.
---@param at jobq.script.Desk
---@param want jobq.Want
---@param grant string
---@return boolean was_spent
function gates.refund(at, want, grant)
  local counts = gates.get(at, want).counts
  if counts.spent == 0 or redis.call("ZREM", at.base .. "spent:" .. want.gate, spending_of(want, grant)) == 0 then
    return false
  end
  counts.spent = counts.spent - want.cost
  return true
end

---@param at jobq.script.Desk
---@param gate jobq.script.Gate
local function write(at, gate)
  local counts, key = gate.counts, at.base .. "gate:" .. gate.id
  local users, life = counts.held + counts.waiting, math.max(counts.spent_until, counts.throttled_until) - at.now
  if users > 0 then
    redis.call("SET", key, cmsgpack.pack(counts))
  elseif life > 0 then
    redis.call("SET", key, cmsgpack.pack(counts), "PX", numbers.digits(math.ceil(life / 1000) + 1))
  else
    redis.call("DEL", key)
  end
  local users_before = gate.held_before + gate.waiting_before
  if users == 0 and users_before > 0 then
    redis.call("ZREM", at.base .. "busy", gate.id)
  elseif users ~= users_before then
    redis.call("ZADD", at.base .. "busy", numbers.digits(-users), gate.id)
  end
  desk.count(at, "held", counts.name, counts.held - gate.held_before)
  desk.count(at, "waiting", counts.name, counts.waiting - gate.waiting_before)
end

---@param at jobq.script.Desk
function gates.flush(at)
  for _, gate in next, at.gates do
    write(at, gate)
  end
end

return gates
