-- A group's live jobs that are neither ready nor running. An entry is a letter for its kind, and the id. The hash
-- `group_parked` has each entry's group, so that a job whose details are gone still lets go of it.
local clock = require("lib.clock")
local groups = require("lib.groups")
local partition = require("lib.partition")
local keys = partition.group_keys

local parked = {}

local LETTERS, HEAD = { delayed = "d", followup = "f" }, "h"

--- Counts a delayed job or a follow-up in its group, or gives it another time there.
---@param kind "delayed"|"followup"
---@param job jobq.script.Job
---@param time number
function parked.add(kind, job, time)
  local group, entry = groups.change(job.group), LETTERS[kind] .. job.id
  group.timed = group.timed + redis.call("ZADD", keys.timed .. job.group, clock.digits(time), entry)
  redis.call("HSET", keys.parked, entry, job.group)
end

---@param entry string
---@return jobq.script.Group?
local function take(entry)
  local name = redis.call("HGET", keys.parked, entry)
  if name then
    redis.call("HDEL", keys.parked, entry)
    return groups.change(name)
  end
end

---@param kind "delayed"|"followup"
---@param ids string[] of any jobs
function parked.remove(kind, ids)
  for _, id in ipairs(ids) do
    local group = take(LETTERS[kind] .. id)
    if group then
      group.timed = math.max(group.timed - 1, 0)
      redis.call("ZREM", keys.timed .. group.name, LETTERS[kind] .. id)
    end
  end
end

---@param entry string
---@return string id
---@return boolean is_followup
function parked.parse(entry)
  return entry:sub(2), entry:sub(1, 1) == LETTERS.followup
end

--- Makes an ordered group wait for a job whose run has ended, and which is going to run again.
---@param job jobq.script.Job
function parked.keep_head(job)
  local group = partition.settings.ordered and groups.change(job.group)
  if group and not group.extras.held then
    group.head, group.extras.held = job.id, true
    redis.call("HSET", keys.parked, HEAD .. job.id, job.group)
  end
end

--- Lets the group go on that waits for an id, if one does.
---@param id string
function parked.release_head(id)
  local group = take(HEAD .. id)
  if group then
    group.head, group.extras.held = false, nil
  end
end

--- Counts a group's jobs by state, as lib/waiting.lua does a partition's.
---@param group jobq.script.Group
---@return number waiting
---@return number delayed
function parked.count(group)
  local due = group.timed > 0 and redis.call("ZCOUNT", keys.timed .. group.name, "-inf", clock.stamp) or 0
  return group.ready + due, group.timed - due
end

return parked
