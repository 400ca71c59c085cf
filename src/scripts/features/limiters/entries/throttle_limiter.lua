-- Has one key of a limiter grant nothing for a time, unless it is throttled for longer. 0 lifts that. Returns 1.
local desk = require("features.limiters.desk")
local gates = require("features.limiters.gates")
local numbers = require("store.numbers")
local turns = require("features.limiters.turns")

--- Keeps the sorted set `throttled`, by which operators find such keys.
---@param at jobq.script.Desk
---@param gate jobq.script.Gate
local function list_throttled(at, gate)
  local key = at.base .. "throttled"
  redis.call("ZADD", key, numbers.digits(gate.counts.throttled_until), gate.id)
  local over = redis.call("ZCOUNT", key, "-inf", numbers.digits(at.now))
  if over > 0 then
    redis.call("ZREMRANGEBYRANK", key, "0", math.min(over, 100) - 1)
  end
  local last = redis.call("ZRANGE", key, "-1", "-1", "WITHSCORES")[2]
  redis.call("PEXPIRE", key, numbers.digits(math.ceil(((last or 0) - at.now) / 1000)))
end

---@param call jobq.script.Call
---@param id string the gate's
---@param name string
---@param key string
---@param microseconds string
local function run(call, id, name, key, microseconds)
  local at = desk.open(call)
  local gate, pause = gates.get(at, { gate = id, name = name, key = key }), microseconds + 0
  gate.counts.throttled_until = pause > 0 and math.max(gate.counts.throttled_until, at.now + pause) or 0
  list_throttled(at, gate)
  gates.stir(at, gate)
  turns.finish(at)
  return 1
end

return { mode = "change", opens = "nothing", run = run }
