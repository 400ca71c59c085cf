-- Returns {waiting, delayed, running, dead, the oldest waiting job's age, live workers, the fields of `meta`, those
-- of `timings`, the features' counts as names and numbers in turn, blocked}. Nothing takes longer on a longer queue.
local blocked = require("store.blocked")
local commands = require("store.commands")
local dead = require("store.dead")
local key_types = require("store.key_types")
local running = require("store.running")
local waiting = require("store.waiting")

---@param call jobq.script.Call
local function run(call)
  key_types.check(call)
  local keys, counts = call.keys, {}
  local due, delayed = waiting.count(call)
  call:notify("stats", counts)
  return {
    due,
    delayed,
    running.count(call),
    (dead.count(call)),
    waiting.oldest_age(call),
    commands.checked("ZCOUNT", keys.leases, call.stamp, "+inf"),
    redis.call("HGETALL", keys.meta),
    commands.checked("HGETALL", keys.timings),
    counts,
    blocked.count(call),
  }
end

return { mode = "read", run = run }
