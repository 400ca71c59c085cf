-- Tells idle workers that there is work. One word in the list `wake` wakes one worker, whose step wakes the next.
local clock = require("lib.clock")
local partition = require("lib.partition")
local keys = partition.keys

local wakeup = { wanted = false }

--- Says that something needs upkeep at a time. Idle workers sleep until the earliest such time.
---@param time number
function wakeup.due_at(time)
  if time < partition.due then
    partition.due, wakeup.wanted = time, true
    redis.call("HSET", keys.meta, "due", clock.digits(time))
  end
end

function wakeup.write()
  if wakeup.wanted and redis.pcall("LLEN", keys.wake) == 0 then
    redis.call("RPUSH", keys.wake, "1")
  end
end

return wakeup
