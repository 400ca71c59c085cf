-- Where the ready jobs of groups wait. Each group has a sorted set, whose score is minus the priority. A member is the
-- job's rank, a letter that says whether it runs alone, and its id. The sorted set `grouped` has all their ids, by the
-- time since when each has been ready.
local clock = require("lib.clock")
local groups = require("lib.groups")
local partition = require("lib.partition")
local variadic = require("lib.variadic")
local keys = partition.group_keys

local grouped = {}

local RANK_DIGITS, SOLO, SHARED = 16, "s", "-"
local MAX_PRIORITIES = 1000
local ABOVE_ALL = 2 ^ 31 -- This priority is ahead of the jobs that got their places before the queue was ordered.

---@param job jobq.script.Job
---@return string
local function member_of(job)
  return job.rank .. (job.solo and SOLO or SHARED) .. job.id
end

---@param member string
---@return string
function grouped.id_of(member)
  return member:sub(RANK_DIGITS + 2)
end

---@param member string
---@return boolean
local function is_solo(member)
  return member:sub(RANK_DIGITS + 1, RANK_DIGITS + 1) == SOLO
end

---@param group jobq.script.Group
---@param change number
local function count_solos(group, change)
  local solos = (group.extras.solos or 0) + change
  group.extras.solos = solos > 0 and group.ready > 0 and solos or nil
end

--- A job keeps the rank that it has, unless it has waited for a time. The head of an ordered group keeps it even then.
---@param list jobq.script.Job[]
---@param place jobq.script.Place
function grouped.push(list, place)
  local names, members, times, ordered = {}, {}, {}, partition.settings.ordered
  for i = 1, #list do
    names[i] = list[i].group
  end
  groups.load(names)
  for i = 1, #list do
    local job = list[i]
    local group, words = groups.change(job.group), members[job.group] or {}
    local is_head = group.extras.held and group.head == job.id
    if is_head then
      require("lib.groups.parked").release_head(job.id)
    end
    if not job.rank or job.run_at and place == "back" and not is_head then
      require("lib.jobs").set(job, { rank = groups.next_rank(job.group) })
    end
    local priority = ordered and ((is_head or place == "front") and ABOVE_ALL or 0) or job.header.priority
    words[#words + 1], words[#words + 2] = priority == 0 and "0" or clock.digits(-priority), member_of(job)
    times[2 * i - 1], times[2 * i] = job.run_at and clock.digits(job.run_at) or job.rank, job.id
    members[job.group], group.ready = words, group.ready + 1
    if job.solo then
      count_solos(group, 1)
    end
  end
  for name, words in pairs(members) do
    variadic("ZADD", keys.ready .. name, words)
  end
  variadic("ZADD", keys.all_ready, times)
end

--- Returns how many of a group's next jobs come before one that runs alone.
---@param group jobq.script.Group
---@param most number
---@return number
function grouped.count_before_solo(group, most)
  for i, member in ipairs(group.extras.solos and redis.call("ZRANGE", keys.ready .. group.name, "0", most - 1) or {}) do
    if is_solo(member) then
      return i - 1
    end
  end
  return most
end

--- Takes a group's next ids. The caller has to pass them to `forget`.
---@param name string
---@param count number
---@return string[]
function grouped.pop(name, count)
  local group, ids = groups.change(name), {}
  local found = redis.call("ZPOPMIN", keys.ready .. name, count == 1 and "1" or clock.digits(count))
  group.ready = #found < 2 * count and 0 or math.max(group.ready - count, 0)
  for i = 1, #found / 2 do
    ids[i] = grouped.id_of(found[2 * i - 1])
    if group.extras.solos then
      count_solos(group, is_solo(found[2 * i - 1]) and -1 or 0)
    end
  end
  return ids
end

---@param ids string[]
function grouped.forget(ids)
  variadic("ZREM", keys.all_ready, ids)
end

--- Takes ready ids whatever the limits are: of one group, or of the fullest.
---@param count number
---@param name? string
---@return string[]? ids nil if there are none
function grouped.drain(count, name)
  name = name or redis.call("ZRANGEBYSCORE", keys.sizes, "-inf", "-1", "LIMIT", "0", "1")[1]
  if not name or groups.get(name).ready == 0 then
    return nil
  end
  local ids = grouped.pop(name, count)
  grouped.forget(ids)
  groups.write()
  return ids
end

---@param job jobq.script.Job
function grouped.remove(job)
  if job.rank and redis.call("ZREM", keys.ready .. job.group, member_of(job)) == 1 then
    local group = groups.change(job.group)
    group.ready = math.max(group.ready - 1, 0)
    count_solos(group, job.solo and -1 or 0)
    grouped.forget({ job.id })
  end
end

--- Returns the id that a group would start next.
---@param name string
---@return string?
function grouped.first(name)
  local member = redis.call("ZRANGE", keys.ready .. name, "0", "0")[1]
  return member and grouped.id_of(member)
end

--- Returns since when a group's oldest ready job has been so. It looks at the first job of each priority.
---@param name string
---@return number
function grouped.oldest(name)
  local key, oldest, below = keys.ready .. name, clock.now, "+inf"
  for _ = 1, MAX_PRIORITIES do
    local score = redis.call("ZREVRANGEBYSCORE", key, below, "-inf", "WITHSCORES", "LIMIT", "0", "1")[2]
    if not score then
      break
    end
    local id = grouped.id_of(redis.call("ZRANGEBYSCORE", key, score, score, "LIMIT", "0", "1")[1])
    oldest, below = math.min(oldest, tonumber(redis.call("ZSCORE", keys.all_ready, id)) or oldest), "(" .. score
  end
  return oldest
end

return grouped
