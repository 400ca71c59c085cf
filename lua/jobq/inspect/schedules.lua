-- The schedules of every queue, with their arguments verbatim.
local core = require("jobq.core")
local every_queue = require("jobq.client.every_queue")
local from_reply = require("jobq.queue.schedule").from_reply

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

return schedules
