-- What the clock, or a change of the queue's settings, does to groups.
local groups = require("features.groups.state")
local upkeep = require("transitions.upkeep")
local wakeup = require("store.wakeup")

local group_upkeep = {}

local SWEEP_STEP = "500"

--- Lets groups go on whose throttle or rate has run out.
---@param call jobq.script.Call
---@param names string[]
local function reopen(call, names)
  groups.load(call, names)
  redis.call("ZREM", groups.of(call).keys.timers, unpack(names))
  for _, name in ipairs(names) do
    groups.change(call, name).extras.timer = nil
  end
  groups.settle(call)
end

--- Asks for every group to be looked at again, since a limit may have been lifted, or the clock gone back.
---@param call jobq.script.Call
function group_upkeep.begin_sweep(call)
  if redis.call("EXISTS", groups.of(call).keys.states) == 1 then
    redis.call("HSET", call.keys.meta, "sweep", "0")
  end
end

---@param call jobq.script.Call
---@param cursor string
local function sweep(call, cursor)
  local page, names = redis.call("HSCAN", groups.of(call).keys.states, cursor, "COUNT", SWEEP_STEP), {}
  for i = 1, #page[2], 2 do
    names[#names + 1] = page[2][i]
  end
  groups.load(call, names)
  for _, name in ipairs(names) do
    local extras = groups.change(call, name).extras
    extras.rate_until = nil
    if extras.throttled_for then
      extras.throttled_until = math.min(extras.throttled_until, call.now + extras.throttled_for)
    end
  end
  if page[1] == "0" then
    redis.call("HDEL", call.keys.meta, "sweep")
  else
    redis.call("HSET", call.keys.meta, "sweep", page[1])
    wakeup.due_at(call, call.now)
  end
end

---@param call jobq.script.Call
function group_upkeep.run(call)
  upkeep.run_due(call, groups.of(call).keys.timers, 1000, reopen)
  local cursor = redis.call("HGET", call.keys.meta, "sweep")
  if cursor then
    sweep(call, cursor)
  end
end

return group_upkeep
