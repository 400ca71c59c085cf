-- What the clock, or a change of the queue's settings, does to groups. Each duty is bounded, as in lib/upkeep.lua.
local groups = require("lib.groups")
local partition = require("lib.partition")
local keys = partition.group_keys

local upkeep = {}

local SWEEP_STEP = "500"

--- Lets groups go on whose throttle or rate has run out.
---@param names string[]
function upkeep.reopen(names)
  groups.load(names)
  redis.call("ZREM", keys.timers, unpack(names))
  for _, name in ipairs(names) do
    groups.change(name).extras.timer = nil
  end
  groups.settle()
end

--- Asks for every group to be looked at again, since a limit may have been lifted.
function upkeep.begin_sweep()
  if redis.call("EXISTS", keys.states) == 1 then
    redis.call("HSET", partition.keys.meta, "sweep", "0")
  end
end

---@return boolean more
function upkeep.sweep()
  local cursor = redis.call("HGET", partition.keys.meta, "sweep")
  if not cursor then
    return false
  end
  local page, names = redis.call("HSCAN", keys.states, cursor, "COUNT", SWEEP_STEP), {}
  for i = 1, #page[2], 2 do
    names[#names + 1] = page[2][i]
  end
  groups.load(names)
  for _, name in ipairs(names) do
    groups.change(name).extras.rate_until = nil
  end
  if page[1] == "0" then
    redis.call("HDEL", partition.keys.meta, "sweep")
    return false
  end
  redis.call("HSET", partition.keys.meta, "sweep", page[1])
  return true
end

return upkeep
