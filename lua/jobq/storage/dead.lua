-- Walking through a queue's dead jobs, and acting on some of them.
local dead = {}

---@class jobq.DeadJob
---@field id string
---@field state "dead"
---@field died number microseconds
---@field name string
---@field error string

--- Passes pages of jobs to `visit`, which returns true to go on. Each partition's come in the order of their deaths.
--- A job that dies after the walk has reached its partition is not seen, and every other is seen once.
---@param partitions jobq.Partitions
---@param most? integer see only about this many: the newest of each partition
---@param visit fun(jobs: jobq.DeadJob[], position: integer): true?, string?, string?
---@return true?
---@return string? message
---@return string? code
function dead.scan(partitions, most, visit)
  local i, cursor = 1, ""
  while partitions.list[i] do
    local reply, message, code = partitions:call_at(i, function(partition)
      return partition:request("dead", { cursor, most and math.ceil(most / #partitions.list) or "" })
    end)
    if not reply then
      return nil, message, code
    end
    local jobs, words = {}, reply[1]
    for at = 1, #words, 4 do
      jobs[#jobs + 1] =
        { id = words[at], state = "dead", died = tonumber(words[at + 1]), name = words[at + 2], error = words[at + 3] }
    end
    cursor = reply[2]
    reply, message, code = visit(jobs, i)
    if not reply then
      return nil, message, code
    end
    i = cursor == "" and i + 1 or i
  end
  return true
end

---@param partitions jobq.Partitions
---@param position integer of the partition that the jobs were found on
---@param change "retry"|"delete"
---@param jobs jobq.DeadJob[]
---@return {changed: integer, conflict: integer, gone: integer}?
---@return string? message
---@return string? code
function dead.change(partitions, position, change, jobs)
  local words = { change }
  for i, job in ipairs(jobs) do
    words[2 * i], words[2 * i + 1] = job.id, ("%.0f"):format(job.died)
  end
  local reply, message, code = partitions:call_at(position, function(partition)
    return partition:change("change_dead", words)
  end)
  return reply and { changed = reply[1], conflict = reply[2], gone = reply[3] }, message, code
end

return dead
