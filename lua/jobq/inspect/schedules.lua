-- The schedules of every queue, with their arguments verbatim.
local core = require("jobq.core")
local every_queue = require("jobq.client.every_queue")
local from_reply = require("jobq.queue.schedule").from_reply
local zone = require("jobq.util.zone")

local schedules = {}

local QUESTION = {
  script = "schedules",
  first_only = true,
  needs = function(keys)
    return { keys.ticks }
  end,
}

--- A queue without any is left out.
---@param client jobq.Client
function schedules.of_every_queue(client)
  return every_queue(client, QUESTION, function(replies)
    return replies[1][1] and core.verbatim(from_reply, replies[1])
  end)
end

--- Returns a time as the clocks of a zone show it.
---@param name string
---@param time number
---@return string?
function schedules.local_time(name, time)
  local east
  for from, offset in (zone.offsets(name) or ""):gmatch("(%d+):(%-?%d+)") do
    east = tonumber(from) <= time and tonumber(offset) or east
  end
  return east and tostring(os.date("!%Y-%m-%d %H:%M", math.floor(time + east)))
end

return schedules
