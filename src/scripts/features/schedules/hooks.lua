-- Schedules enqueue jobs by the clock. The upkeep fires them, so there is no scheduler process.
local ticks = require("features.schedules.ticks")
local upkeep = require("transitions.upkeep")
local zones = require("features.schedules.zones")

local MAX_FIRED = 20

---@type jobq.script.Hooks
local on = {}

function on.upkeep(call, request, reply)
  upkeep.run_due(call, call.keys.ticks, MAX_FIRED, function(_, names)
    ticks.fire(call, names)
  end)
  if call.partition.features.zones and not request.renewing then
    reply.zones = zones.take_due(call)
  end
end

function on.clock_went_back(call)
  ticks.retime_all(call)
end

--- A schedule whose jobs have a group has to be on that group's partition.
function on.is_bound(call)
  for _, name in ipairs(redis.call("ZRANGE", call.keys.ticks, "0", "-1")) do
    if redis.pcall("HEXISTS", call.keys.schedule .. name, "jobq:group") == 1 then
      return true
    end
  end
end

function on.timed_keys(call, keys)
  keys[#keys + 1] = call.keys.ticks
end

return on
