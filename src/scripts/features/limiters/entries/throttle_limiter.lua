-- Has one key of a limiter grant nothing for a time, unless it is throttled for longer. 0 lifts that. Returns 1.
local desk = require("features.limiters.desk")
local gates = require("features.limiters.gates")
local turns = require("features.limiters.turns")

---@param call jobq.script.Call
---@param id string the gate's
---@param name string
---@param key string
---@param microseconds string
local function run(call, id, name, key, microseconds)
  local at = desk.open(call)
  local gate, pause = gates.get(at, { gate = id, name = name, key = key }), microseconds + 0
  gate.counts.throttled_until = pause > 0 and math.max(gate.counts.throttled_until, at.now + pause) or 0
  gates.stir(at, gate)
  turns.finish(at)
  return 1
end

return { mode = "change", opens = "nothing", run = run }
