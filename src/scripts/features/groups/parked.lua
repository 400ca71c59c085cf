-- A group's live jobs that are neither ready nor running. An entry is a letter for its kind, and the id. The hash
-- `group_parked` has each entry's group, so that a job whose details are gone still lets go of it.
local commands = require("store.commands")
local groups = require("features.groups.state")
local jobs = require("store.jobs")
local numbers = require("store.numbers")

local parked = {}

local LETTERS, HEAD = { delayed = "d", followup = "f", blocked = "b" }, "h"

--- Counts a job in its group, or gives it another time there.
---@param call jobq.script.Call
---@param kind jobq.script.State "delayed", "followup" or "blocked"
---@param job jobq.script.Job
function parked.add(call, kind, job)
  local keys, group, entry = groups.of(call).keys, groups.change(call, job.group), LETTERS[kind] .. job.id
  if kind == "blocked" then
    local added = redis.call("ZADD", keys.blocked .. job.group, numbers.digits(call:unique_time()), job.id)
    group.extras.blocked = (group.extras.blocked or 0) + added
  else
    local time = numbers.digits(jobs.ready_at(job) or call.now)
    group.timed = group.timed + redis.call("ZADD", keys.timed .. job.group, time, entry)
  end
  redis.call("HSET", keys.parked, entry, job.group)
end

--- Removes the entries that ids have of one kind, and passes each to `visit` with its group.
---@param call jobq.script.Call
---@param letter string
---@param ids string[] of any jobs
---@param visit fun(group: jobq.script.Group, entry: string)
local function take(call, letter, ids, visit)
  local key, entries, found = groups.of(call).keys.parked, {}, {}
  for i, id in ipairs(ids) do
    entries[i] = letter .. id
  end
  local names = commands.hmget(key, entries)
  groups.load(call, names)
  for i, name in ipairs(names) do
    if name then
      found[#found + 1] = entries[i]
      visit(groups.change(call, name), entries[i])
    end
  end
  commands.variadic("HDEL", key, found)
end

---@param call jobq.script.Call
---@param kind jobq.script.State "delayed", "followup" or "blocked"
---@param ids string[] of any jobs
function parked.remove(call, kind, ids)
  local keys = groups.of(call).keys
  take(call, LETTERS[kind], ids, function(group, entry)
    if kind == "blocked" then
      local left = (group.extras.blocked or 0) - 1
      group.extras.blocked = left > 0 and left or nil
      redis.call("ZREM", keys.blocked .. group.name, (parked.parse(entry)))
    else
      group.timed = math.max(group.timed - 1, 0)
      redis.call("ZREM", keys.timed .. group.name, entry)
    end
  end)
end

---@param entry string
---@return string id
---@return boolean is_followup
function parked.parse(entry)
  return entry:sub(2), entry:sub(1, 1) == LETTERS.followup
end

--- Makes an ordered group wait for a job whose run has ended, and which is going to run again.
---@param call jobq.script.Call
---@param job jobq.script.Job
function parked.keep_head(call, job)
  local group = call.settings.ordered and groups.change(call, job.group)
  if group and not group.extras.held then
    group.head = job.id
    group.extras.held = true
    redis.call("HSET", groups.of(call).keys.parked, HEAD .. job.id, job.group)
  end
end

--- Lets the groups go on that wait for any of some ids.
---@param call jobq.script.Call
---@param ids string[]
function parked.release_heads(call, ids)
  take(call, HEAD, ids, function(group)
    group.head = false
    group.extras.held = nil
  end)
end

--- Counts a group's jobs by state, as store/waiting.lua does a partition's.
---@param call jobq.script.Call
---@param group jobq.script.Group
---@return number waiting
---@return number delayed
function parked.count(call, group)
  local key = groups.of(call).keys.timed .. group.name
  local due = group.timed > 0 and redis.call("ZCOUNT", key, "-inf", call.stamp) or 0
  return group.ready + due, group.timed - due
end

return parked
