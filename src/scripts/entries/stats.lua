-- Returns {waiting, delayed, running, dead, the oldest waiting job's age, live workers, the fields of `meta`, those
-- of `timings`, the features' counts as names and numbers in turn, blocked, the dead jobs that are about to be
-- discarded, the end of a throttle or 0}. Nothing takes longer on a longer queue.
local blocked = require("store.blocked")
local commands = require("store.commands")
local dead = require("store.dead")
local key_types = require("store.key_types")
local lease = require("store.lease")
local running = require("store.running")
local waiting = require("store.waiting")

---@param call jobq.script.Call
local function run(call)
  key_types.check(call)
  local keys, counts = call.keys, {}
  local due, delayed = waiting.count(call)
  local dead_count, outdated = dead.count(call)
  local throttled = call.settings.throttled or 0
  call:notify("stats", counts)
  return {
    due,
    delayed,
    running.count(call),
    dead_count,
    waiting.oldest_age(call),
    lease.count_live(call),
    redis.call("HGETALL", keys.meta),
    commands.checked("HGETALL", keys.timings),
    counts,
    blocked.count(call),
    outdated,
    throttled > call.now and throttled or 0,
  }
end

return { mode = "read", run = run }
