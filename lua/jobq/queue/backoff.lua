-- A queue's jobs in backoff by cause, as jobq.queue.errors has its dead ones.
local errors = require("jobq.queue.errors")
local storage = require("jobq.storage.backoff")

local backoff = {}

---@class jobq.BackoffGroup
---@field cause string
---@field name string
---@field pattern string
---@field count integer
---@field id string of the job that is due first
---@field error string that job's message
---@field next_at number when that job is due
---@field last_at number when the last of the jobs is due

--- Largest first. `partial` is true if `most` ended the walk.
---@param queue jobq.Queue
---@param most? integer look at only about this many of the soonest delayed jobs
---@return jobq.BackoffGroup[]|{partial: boolean}|nil groups
---@return string? message
---@return string? code
function backoff.groups(queue, most)
  local groups, by_cause = {}, {}
  local walk, message, code = storage.scan(queue._partitions, most, function(job)
    local cause, pattern = errors.cause(job)
    local group = by_cause[cause]
    if not group then
      group = { cause = cause, name = job.name, pattern = pattern, count = 0, next_at = math.huge }
      groups[#groups + 1], by_cause[cause] = group, group
    end
    group.count, group.last_at = group.count + 1, math.max(group.last_at or 0, job.run_at)
    if job.run_at < group.next_at then
      group.id, group.error, group.next_at = job.id, job.error, job.run_at
    end
  end)
  if not walk then
    return nil, message, code
  end
  table.sort(groups, function(a, b)
    return a.count > b.count or a.count == b.count and a.cause < b.cause
  end)
  groups.partial = walk.partial
  return groups
end

--- Promotes the jobs of one cause. All are found first, so one that fails again meanwhile is not promoted twice.
---@param queue jobq.Queue
---@param cause string
---@return integer? promoted
---@return string? message
---@return string? code
function backoff.promote(queue, cause)
  local chosen = {}
  local walk, message, code = storage.scan(queue._partitions, nil, function(job)
    chosen[#chosen + 1] = errors.cause(job) == cause and { id = job.id, partition = job.partition } or nil
  end)
  if not walk then
    return nil, message, code
  end
  return storage.promote(queue._partitions, chosen)
end

--- Promotes no more jobs than somebody was shown, and none that is due later than those.
---@param queue jobq.Queue
---@param shown {cause?: string, count: integer, last: number} `last` is in microseconds
---@return {changed: integer, unseen: integer, due: integer}? tally
---@return string? message
---@return string? code
function backoff.promote_shown(queue, shown)
  local chosen, unseen = {}, 0
  local walk, message, code = storage.scan(queue._partitions, nil, function(job)
    if not shown.cause or errors.cause(job) == shown.cause then
      local was_shown = job.run_at * 1e6 <= shown.last + 1 and #chosen < shown.count
      chosen[#chosen + 1] = was_shown and { id = job.id, partition = job.partition } or nil
      unseen = unseen + (was_shown and 0 or 1)
    end
  end)
  local count
  if walk then
    count, message, code = storage.promote(queue._partitions, chosen)
  end
  return count and { changed = count, unseen = unseen, due = shown.count - count }, message, code
end

return backoff
