-- Where the ready jobs of groups wait. Each group has a sorted set, whose score is minus the priority. A member is the
-- job's rank, a dash and its id. The sorted set `grouped` has all their ids, by when each became ready.
local commands = require("store.commands")
local groups = require("features.groups.state")
local jobs = require("store.jobs")
local numbers = require("store.numbers")
local parked = require("features.groups.parked")

local grouped = {}

local RANK_DIGITS = 16
local MAX_PRIORITIES = 1000
local ABOVE_ALL = 2 ^ 31 -- This priority is ahead of the jobs that got their places before the queue was ordered.

---@param job jobq.script.Job
---@return string
local function member_of(job)
  return job.rank .. "-" .. job.id
end

---@param member string
---@return string
function grouped.id_of(member)
  return member:sub(RANK_DIGITS + 2)
end

--- Gives a job its place in its group, and returns its score there. A job keeps the rank that it has, unless it has
--- waited for a time. The head of an ordered group keeps it even then.
---@param call jobq.script.Call
---@param job jobq.script.Job
---@param place jobq.script.Place
---@return string
local function join(call, job, place)
  local group = groups.change(call, job.group)
  local is_head = group.extras.held and group.head == job.id
  if is_head then
    parked.release_heads(call, { job.id })
  end
  if not job.rank or job.run_at and place == "back" and not is_head then
    jobs.set(call, job, { rank = groups.next_rank(call, job) })
  end
  group.ready = group.ready + 1
  local priority = job.header.priority
  if call.settings.ordered then
    priority = (is_head or place == "front") and ABOVE_ALL or 0
  end
  return priority == 0 and "0" or numbers.digits(-priority)
end

--- Makes those of the jobs ready that have a group, and returns the others.
---@param call jobq.script.Call
---@param list jobq.script.Job[]
---@param place jobq.script.Place
---@return jobq.script.Job[]
function grouped.push(call, list, place)
  local names, others = {}, {}
  for i = 1, #list do
    names[#names + 1] = list[i].group
  end
  if not names[1] then
    return list
  end
  groups.load(call, names)
  local members, times = {}, {}
  for i = 1, #list do
    local job = list[i]
    if job.group then
      local words, score = members[job.group] or {}, join(call, job, place)
      members[job.group] = words
      words[#words + 1], words[#words + 2] = score, member_of(job)
      times[#times + 1], times[#times + 2] = job.run_at and numbers.digits(job.run_at) or job.rank, job.id
    else
      others[#others + 1] = job
    end
  end
  local keys = groups.of(call).keys
  for name, words in pairs(members) do
    commands.variadic("ZADD", keys.ready .. name, words)
  end
  commands.variadic("ZADD", keys.all_ready, times)
  return others
end

--- Takes a group's next ids. The caller has to pass them to `forget`.
---@param call jobq.script.Call
---@param name string
---@param count number
---@return string[]
function grouped.pop(call, name, count)
  local group, ids = groups.change(call, name), {}
  local found = redis.call("ZPOPMIN", call.groups.keys.ready .. name, numbers.usual_digits(count))
  group.ready = #found < 2 * count and 0 or math.max(group.ready - count, 0)
  for i = 1, #found / 2 do
    ids[i] = grouped.id_of(found[2 * i - 1])
  end
  return ids
end

---@param call jobq.script.Call
---@param ids string[]
function grouped.forget(call, ids)
  commands.variadic("ZREM", groups.of(call).keys.all_ready, ids)
end

--- Takes ready ids whatever the limits are: of one group, or of the fullest.
---@param call jobq.script.Call
---@param count number
---@param name? string
---@return string[]? ids nil if there are none
function grouped.drain(call, count, name)
  name = name or redis.call("ZRANGEBYSCORE", groups.of(call).keys.sizes, "-inf", "-1", "LIMIT", "0", "1")[1]
  if not name or groups.get(call, name).ready == 0 then
    return nil
  end
  local ids = grouped.pop(call, name, count)
  grouped.forget(call, ids)
  groups.write(call) -- The next search for the fullest needs this one's size.
  return ids
end

---@param call jobq.script.Call
---@param job jobq.script.Job
function grouped.remove(call, job)
  if job.rank and redis.call("ZREM", groups.of(call).keys.ready .. job.group, member_of(job)) == 1 then
    local group = groups.change(call, job.group)
    group.ready = math.max(group.ready - 1, 0)
    grouped.forget(call, { job.id })
  end
end

--- Returns the id that a group would start next.
---@param call jobq.script.Call
---@param name string
---@return string?
function grouped.first(call, name)
  local member = redis.call("ZRANGE", groups.of(call).keys.ready .. name, "0", "0")[1]
  return member and grouped.id_of(member)
end

--- Returns since when a group's oldest ready job has been so. It looks at the first job of each priority.
---@param call jobq.script.Call
---@param name string
---@return number
function grouped.oldest(call, name)
  local keys, oldest, below = groups.of(call).keys, call.now, "+inf"
  local key = keys.ready .. name
  for _ = 1, MAX_PRIORITIES do
    local score = redis.call("ZREVRANGEBYSCORE", key, below, "-inf", "WITHSCORES", "LIMIT", "0", "1")[2]
    if not score then
      break
    end
    local id = grouped.id_of(redis.call("ZRANGEBYSCORE", key, score, score, "LIMIT", "0", "1")[1])
    oldest = math.min(oldest, tonumber(redis.call("ZSCORE", keys.all_ready, id)) or oldest)
    below = "(" .. score
  end
  return oldest
end

return grouped
