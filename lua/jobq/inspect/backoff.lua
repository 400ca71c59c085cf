-- A queue's jobs in backoff by cause, and promoting those of one cause.
local causes = require("jobq.inspect.causes")

local backoff = {}

local PROMOTED_PER_CALL = 250

---@class jobq.BackoffJob
---@field id string
---@field state "delayed"
---@field run_at number
---@field name string
---@field error string
---@field failed_at number microseconds, as the next is
---@field enqueued number
---@field partition integer its position in the list

---@param partitions jobq.Partitions
---@param most? integer look at only about this many: the soonest of each partition
---@param visit fun(job: jobq.BackoffJob)
---@return {partial: boolean}? walk
---@return string? message
---@return string? code
local function scan(partitions, most, visit)
  local seen = {}
  local partial = false
  local ok, message, code = partitions:walk({ script = "backoff" }, function(reply, position)
    local words = reply[1]
    for at = 1, #words, 6 do
      visit({
        id = words[at],
        state = "delayed",
        run_at = words[at + 1] / 1e6,
        name = words[at + 2],
        error = words[at + 3],
        failed_at = words[at + 4],
        enqueued = words[at + 5],
        partition = position,
      })
    end
    seen[position] = (seen[position] or 0) + reply[3]
    if most and reply[2] ~= "" and seen[position] >= most / #partitions.list then
      partial = true
      return "skip"
    end
    return true
  end)
  if not ok then
    return nil, message, code
  end
  return { partial = partial }
end

---@param partitions jobq.Partitions
---@param jobs jobq.BackoffJob[] in the order of the walk
---@return integer? promoted
---@return string? message
---@return string? code
local function promote_found(partitions, jobs)
  local count, ids = 0, {}
  for i, job in ipairs(jobs) do
    ids[#ids + 1] = job.id
    if #ids == PROMOTED_PER_CALL or not jobs[i + 1] or jobs[i + 1].partition ~= job.partition then
      local reply, message, code =
        partitions:call({ script = "end_backoff", words = ids, position = job.partition, receipt = true })
      if not reply then
        return nil, ("stopped after %d of the jobs: %s"):format(count, message), code
      end
      count = count + reply
      ids = {}
    end
  end
  return count
end

---@class jobq.BackoffGroup
---@field cause string
---@field name string
---@field pattern string
---@field count integer
---@field id string of the job that is due first
---@field error string that job's message
---@field next_at number when that job is due
---@field last_at number when the last of the jobs is due
---@field failed_at number when the latest of them failed, in microseconds

--- Largest first. `partial` is true if `most` ended the walk.
---@param queue jobq.Queue
---@param most? integer look at only about this many of the soonest
---@return jobq.BackoffGroup[]|{partial: boolean}|nil groups
---@return string? message
---@return string? code
function backoff.groups(queue, most)
  local groups, by_cause = {}, {}
  local walk, message, code = scan(queue._partitions, most, function(job)
    local cause, pattern = causes.of(job)
    local group = by_cause[cause]
    if not group then
      group = { cause = cause, name = job.name, pattern = pattern, count = 0, next_at = math.huge }
      groups[#groups + 1] = group
      by_cause[cause] = group
    end
    group.count = group.count + 1
    group.last_at = math.max(group.last_at or 0, job.run_at)
    group.failed_at = math.max(group.failed_at or 0, job.failed_at)
    if job.run_at < group.next_at then
      group.id = job.id
      group.error = job.error
      group.next_at = job.run_at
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
  local walk, message, code = scan(queue._partitions, nil, function(job)
    if causes.of(job) == cause then
      chosen[#chosen + 1] = { id = job.id, partition = job.partition }
    end
  end)
  if not walk then
    return nil, message, code
  end
  return promote_found(queue._partitions, chosen)
end

--- Promotes no more jobs than somebody was shown, none that is due later than those, and none that has failed since.
---@param queue jobq.Queue
---@param shown {cause?: string, count: integer, last: number, seen: number} the times are in microseconds
---@return {changed: integer, unseen: integer, failed_since: integer, due: integer}? tally
---@return string? message
---@return string? code
function backoff.promote_shown(queue, shown)
  local chosen, unseen, failed_since = {}, 0, 0
  local walk, message, code = scan(queue._partitions, nil, function(job)
    if shown.cause and causes.of(job) ~= shown.cause then
      return
    elseif job.failed_at > shown.seen and job.enqueued <= shown.seen then
      failed_since = failed_since + 1
    elseif job.failed_at <= shown.seen and job.run_at * 1e6 <= shown.last + 1 and #chosen < shown.count then
      chosen[#chosen + 1] = { id = job.id, partition = job.partition }
    else
      unseen = unseen + 1
    end
  end)
  if not walk then
    return nil, message, code
  end
  local count
  count, message, code = promote_found(queue._partitions, chosen)
  if not count then
    return nil, message, code
  end
  local due = math.max(shown.count - count - failed_since, 0) -- Those that have failed again were among the missing.
  return { changed = count, unseen = unseen, failed_since = failed_since, due = due }
end

return backoff
