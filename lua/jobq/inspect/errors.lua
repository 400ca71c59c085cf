-- A queue's dead jobs by cause, and acting on those of one cause.
local Relay = require("jobq.queue.relay")
local causes = require("jobq.inspect.causes")
local retry_children = require("jobq.queue.retry_children")

local errors = {}

---@class jobq.DeadJob
---@field id string
---@field state "dead"
---@field died number microseconds, as the next is
---@field enqueued? number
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
local function scan(partitions, most, visit)
  local share = "" ---@type string|integer
  if most then
    local known, message, code = partitions:refresh()
    if not known then
      return nil, message, code
    end
    share = math.ceil(most / #partitions.list)
  end
  return partitions:walk({ script = "dead", words = { share } }, function(reply, position)
    local words = reply[1]
    local jobs = {}
    for at = 1, #words, 5 do
      jobs[#jobs + 1] =
        { id = words[at], state = "dead", died = tonumber(words[at + 1]), name = words[at + 2], error = words[at + 3] }
      jobs[#jobs].enqueued = words[at + 4]
    end
    return visit(jobs, position)
  end)
end

---@param partitions jobq.Partitions
---@param position integer of the partition that the jobs were found on
---@param change "retry"|"delete"
---@param jobs jobq.DeadJob[]
---@param petitions jobq.Petitions[] gets the children among them, whose parents have to be asked
---@return {changed: integer, conflict: integer, gone: integer, undone: integer}?
---@return string? message
---@return string? code
local function change_found(partitions, position, change, jobs, petitions)
  local words = { change }
  for i, job in ipairs(jobs) do
    words[2 * i] = job.id
    words[2 * i + 1] = ("%.0f"):format(job.died)
  end
  local reply, message, code =
    partitions:call({ script = "change_dead", words = words, position = position, receipt = true })
  if not reply then
    return nil, message, code
  end
  petitions[#petitions + 1] = reply[4] or nil
  if reply[5] == "posted" then -- A parent that is deleted cancels its children, whose queues may have no workers.
    Relay.drain(partitions.router, partitions.list[position] or partitions.list[1])
  end
  return { changed = reply[1], conflict = reply[2], gone = reply[3], undone = reply[6] }
end

---@class jobq.ErrorGroup
---@field cause string
---@field name string
---@field pattern string
---@field jobs jobq.DeadJob[] the last to die first
---@field count integer
---@field id string of the job that died last
---@field error string that job's message
---@field last_at number

---@param group table
local function summarize(group)
  table.sort(group.jobs, function(a, b)
    return a.died > b.died or a.died == b.died and a.id < b.id
  end)
  local last = group.jobs[1]
  group.count = #group.jobs
  group.id = last.id
  group.error = last.error
  group.last_at = last.died / 1e6
end

--- Sorts jobs into groups, the largest first.
---@param jobs jobq.DeadJob[]
---@param classify fun(job: jobq.DeadJob): string, string returns a group's `cause` and its pattern
---@return jobq.ErrorGroup[]
local function group_by(jobs, classify)
  local groups, by_cause = {}, {}
  for _, job in ipairs(jobs) do
    local cause, pattern = classify(job)
    if not by_cause[cause] then
      by_cause[cause] = { cause = cause, name = job.name, pattern = pattern, jobs = {} }
      groups[#groups + 1] = by_cause[cause]
    end
    table.insert(by_cause[cause].jobs, job)
  end
  for _, group in ipairs(groups) do
    summarize(group)
  end
  table.sort(groups, function(a, b)
    if a.count ~= b.count then
      return a.count > b.count
    end
    return a.last_at > b.last_at or a.last_at == b.last_at and a.id < b.id
  end)
  return groups
end

--- Largest first.
---@param queue jobq.Queue
---@param most? integer read only about this many of the newest dead jobs
---@return jobq.ErrorGroup[]? groups
---@return string? message
---@return string? code
function errors.groups(queue, most)
  local all = {}
  local ok, message, code = scan(queue._partitions, most, function(jobs)
    table.move(jobs, 1, #jobs, #all + 1, all)
    return true
  end)
  if not ok then
    return nil, message, code
  end
  return group_by(all, causes.of)
end

--- Splits a group by the quoted words and the statuses in its messages. The `cause` of each part is its variant.
---@param group jobq.ErrorGroup
---@return jobq.ErrorGroup[]
function errors.variants(group)
  return group_by(group.jobs, causes.variant_of)
end

--- Joins groups by their job names, which are then their `cause`.
---@param groups jobq.ErrorGroup[]
---@return jobq.ErrorGroup[]
function errors.by_name(groups)
  local all = {}
  for _, group in ipairs(groups) do
    table.move(group.jobs, 1, #group.jobs, #all + 1, all)
  end
  return group_by(all, function(job)
    return job.name, ""
  end)
end

--- Which dead jobs somebody means. Without a field, there is no such bound.
---@class jobq.DeadSelection
---@field cause? string
---@field variant? string
---@field name? string
---@field first? integer the earliest and
---@field last? integer the latest `died` that they saw
---@field count? integer how many they saw

--- How many jobs were changed, and how many were skipped for each reason.
---@alias jobq.DeadTally {changed: integer, later: integer, unseen: integer, conflict: integer, gone: integer}

---@param job jobq.DeadJob
---@param selection jobq.DeadSelection
---@return boolean
local function is_meant(job, selection)
  return (selection.name or job.name) == job.name
    and (not selection.cause or causes.of(job) == selection.cause)
    and (not selection.variant or causes.variant_of(job) == selection.variant)
end

--- Retries or deletes the selected jobs. One that dies again meanwhile is left alone.
---@param queue jobq.Queue
---@param change "retry"|"delete"
---@param selection jobq.DeadSelection
---@return jobq.DeadTally? tally
---@return string? message
---@return string? code
function errors.change(queue, change, selection)
  local tally = { changed = 0, later = 0, unseen = 0, conflict = 0, gone = 0, undone = 0 }
  local taken, died_again, petitions = 0, 0, {}
  local ok, message, code = scan(queue._partitions, nil, function(jobs, position)
    local chosen = {}
    for _, job in ipairs(jobs) do
      if is_meant(job, selection) then
        if job.died > (selection.last or math.huge) then
          tally.later = tally.later + 1
          died_again = died_again + (job.enqueued <= selection.last and 1 or 0)
        elseif job.died < (selection.first or 0) or taken == selection.count then
          tally.unseen = tally.unseen + 1
        else
          chosen[#chosen + 1] = job
          taken = taken + 1
        end
      end
    end
    if not chosen[1] then
      return true
    end
    local counts, message, code = change_found(queue._partitions, position, change, chosen, petitions)
    if not counts then
      return nil, message, code
    end
    for name, count in pairs(counts) do
      tally[name] = tally[name] + count
    end
    return true
  end)
  if ok then
    ok, message, code = retry_children(queue._partitions.router, petitions, tally)
  end
  if not ok then
    return nil, ("stopped after %d of the jobs: %s"):format(tally.changed, message), code
  end
  -- Those that have died again were among the missing.
  tally.gone = tally.gone + math.max((selection.count or taken) - taken - died_again, 0)
  return tally
end

local REASONS = {
  { "later", "died after the list was shown" },
  { "failed_since", "failed after the list was shown" },
  { "unseen", "had not been counted" },
  { "conflict", "had a live copy" },
  { "undone", "had been undone" },
  { "parent_ended", "had a parent that has gone on or ended" },
  { "parent_must_retry", "had a parent that has to be retried itself" },
  { "parent_running", "had a parent that was running" },
  { "asleep", "slept in a workflow" },
  { "not_in_backoff", "had that error, and waited for another reason than a retry" },
  { "unmovable", "had a live parent, child or undo" },
  { "undo", "would undo another job, or is part of that" },
  { "due", "had come due already" },
  { "gone", "had been retried or removed already" },
}

--- The reasons of a tally for which jobs were skipped, with their numbers.
---@param tally table<string, integer>
---@return table<string, integer>?
function errors.skipped_by_reason(tally)
  local skipped = {}
  for _, reason in ipairs(REASONS) do
    if (tally[reason[1]] or 0) > 0 then
      skipped[reason[1]] = tally[reason[1]]
    end
  end
  return next(skipped) and skipped
end

--- A sentence on the jobs that were skipped, if any were.
---@param tally table<string, integer>
---@return string?
function errors.skipped(tally)
  local clauses = {}
  for _, reason in ipairs(REASONS) do
    local count = tally[reason[1]] or 0
    if count > 0 then
      clauses[#clauses + 1] = ("%d that %s"):format(count, reason[2])
    end
  end
  return clauses[1] and ("Skipped %s."):format(table.concat(clauses, ", and "))
end

return errors
