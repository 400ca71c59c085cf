-- What the command and the dashboard do to a queue, beyond the API.
local by_id = require("jobq.queue.by_id")
local control = require("jobq.queue.control")
local core = require("jobq.core")
local destroy = require("jobq.queue.destroy")
local status = require("jobq.storage.status")

local actions = { check_destroy = destroy.check }

--- Purges one state of a queue, or of one of its groups, and reports the count so far after each call.
---@param queue jobq.Queue
---@param state string
---@param group? jobq.Group
---@param progress? fun(count: integer)
function actions.purge(queue, state, group, progress)
  return control.purge(queue._partitions, state, group and group.name, progress)
end

--- Enqueues one job of a schedule, and leaves its next tick as it is. Returns the job's id.
---@param queue jobq.Queue
---@param given string the schedule's key
function actions.run_schedule(queue, given)
  return by_id.run(queue, given, "schedule", function(partitions, key)
    local reply, message, code = partitions:call({ script = "run_schedule", words = { key }, receipt = true })
    if type(reply) ~= "table" then
      return false, message, code
    elseif not status.ACCEPTED[reply[2]] then
      return nil, status.refusal(reply[2], reply[1], partitions.name)
    end
    return reply[1]
  end)
end

--- Why the queue would refuse an entry of `enqueue_many`, if it would. Nothing is sent.
---@param queue jobq.Queue
---@param job table
---@return string? message
function actions.check_job(queue, job)
  local id, message = core.encode_job(queue.name, queue._defaults, job[1], job[2], job[3])
  if not id then
    return message
  end
end

return actions
