-- The state of this partition's groups, and which of them may start a job. A script reads a group once, changes it in
-- memory, and writes all that have changed when it closes. docs/format.md lists the keys.
local clock = require("lib.clock")
local indexed = require("lib.indexed")
local partition = require("lib.partition")
local variadic = require("lib.variadic")
local wakeup = require("lib.wakeup")
local keys, settings = partition.group_keys, partition.settings

local groups = { UNGROUPED = "" } -- Jobs with no group take their turns under this name, which no group has.

local MAX_LOADED = 2000

--- What few groups have.
---@class jobq.script.GroupExtras
---@field own? table<string, number> overrides: concurrency, rate, per, max_waiting and weight
---@field paused? true
---@field throttled_until? number
---@field rate_until? number
---@field timer? number its score in `group_timers`
---@field credit? number jobs that are left of a turn which has begun
---@field solos? number of its ready jobs, those that have to run alone
---@field held? true its `head` waits for another run, and the group waits with it

---@class jobq.script.Group
---@field name string
---@field ready number
---@field running number
---@field timed number its entries in `group_timed:NAME`
---@field last_rank number
---@field head string|false in an ordered group, the job that the others are behind
---@field in_turns boolean
---@field extras jobq.script.GroupExtras
---@field size? number|false its score in `group_sizes`, negated; this field and the following are not stored
---@field next_turn? number its new score in `group_turns`
---@field changed? boolean
---@field unsettled? boolean

local loaded = {} ---@type table<string, jobq.script.Group>
local changed, unsettled = {}, {} ---@type jobq.script.Group[], jobq.script.Group[]

--- Tells whether q:groups lists a group.
---@param group jobq.script.Group
---@return boolean
local function is_listed(group)
  local extras = group.extras
  return group.ready + group.running + group.timed > 0 or (extras.held or extras.paused or extras.own) ~= nil
end

---@param name string
---@param stored string|false
local function add(name, stored)
  local ready, running, timed, last_rank, head, in_turns, extras = 0, 0, 0, 0, false, false, nil
  if stored then
    ready, running, timed, last_rank, head, in_turns, extras = cmsgpack.unpack(stored)
  end
  -- stylua: ignore
  local group = {
    name = name, ready = ready, running = running, timed = timed, last_rank = last_rank, head = head,
    in_turns = in_turns, extras = extras or {}, size = false, changed = false, unsettled = false,
  }
  loaded[name], group.size = group, is_listed(group) and ready
end

--- Reads many groups with one command, and returns all that have been read, by name.
---@param names (string|false)[]
---@return table<string, jobq.script.Group>
function groups.load(names)
  local wanted, seen = {}, {}
  for i = 1, #names do
    local name = names[i]
    if name and not (loaded[name] or seen[name]) then
      wanted[#wanted + 1], seen[name] = name, true
    end
  end
  for first = 1, #wanted, MAX_LOADED do
    local last = math.min(first + MAX_LOADED - 1, #wanted)
    local stored = redis.call("HMGET", keys.states, unpack(wanted, first, last))
    for i = first, last do
      add(wanted[i], stored[i - first + 1])
    end
  end
  return loaded
end

---@param name string
---@return jobq.script.Group
function groups.get(name)
  return loaded[name] or groups.load({ name })[name]
end

--- Returns a group that the caller is going to change.
---@param name string
---@return jobq.script.Group
function groups.change(name)
  local group = loaded[name] or groups.get(name)
  if not group.unsettled then
    unsettled[#unsettled + 1], group.unsettled = group, true
  end
  if not group.changed then
    changed[#changed + 1], group.changed, partition.write_groups = group, true, groups.write
  end
  return group
end

--- Returns a group's override of a setting, or else the queue's setting for all groups.
---@param group jobq.script.Group
---@param name string
---@return number?
function groups.setting(group, name)
  local own = group.extras.own
  return own and own[name] or settings["group_" .. name]
end

---@param group jobq.script.Group
---@return jobq.script.Rate?
function groups.rate(group)
  local n = (group.extras.own or settings.group_rate) and groups.setting(group, "rate")
  return n and { key = keys.rate .. group.name, n = n, per = groups.setting(group, "per") } or nil
end

--- Returns the place of a job that joins a group now. It grows even if Redis's clock goes back.
---@param name string
---@return string
function groups.next_rank(name)
  local group = groups.change(name)
  group.last_rank = math.max(clock.unique(), group.last_rank + 1)
  return clock.rank(group.last_rank)
end

--- Returns how many jobs a group may start, apart from its rate and a throttle.
---@param group jobq.script.Group
---@param run_length number how many consecutive jobs of an ordered group the worker can take together
---@return number
function groups.room(group, run_length)
  local extras = group.extras
  if extras.paused or settings.ordered and (group.running > 0 or extras.held) then
    return 0
  end
  local limit = (extras.own or settings.group_concurrency) and groups.setting(group, "concurrency") or math.huge
  return math.min(group.ready, limit - group.running, settings.ordered and run_length or math.huge)
end

--- Keeps a group's entry in `group_timers`, and returns whether it waits for a time.
---@param group jobq.script.Group
---@return boolean
local function set_timer(group)
  local extras = group.extras
  extras.throttled_until = (extras.throttled_until or 0) > clock.now and extras.throttled_until or nil
  extras.rate_until = group.ready > 0 and (extras.rate_until or 0) > clock.now and extras.rate_until or nil
  local time = (extras.throttled_until or extras.rate_until)
    and math.max(extras.throttled_until or 0, extras.rate_until or 0)
  if time and time ~= extras.timer then
    redis.call("ZADD", keys.timers, clock.digits(time), group.name)
    wakeup.due_at(time)
  elseif extras.timer and not time then
    redis.call("ZREM", keys.timers, group.name)
  end
  extras.timer = time
  return time ~= nil
end

--- Brings `group_turns` up to date, so that it has exactly the groups which may start a job.
function groups.settle()
  local joining, leaving = {}, {}
  for i = 1, #unsettled do
    local group = unsettled[i]
    local may_start = not (next(group.extras) and set_timer(group)) and groups.room(group, 1) > 0
    if may_start and (group.next_turn or not group.in_turns) then
      joining[#joining + 1], joining[#joining + 2] = clock.digits(group.next_turn or clock.unique()), group.name
      wakeup.wanted = true
    elseif group.in_turns and not may_start then
      leaving[#leaving + 1], group.extras.credit = group.name, nil
    end
    group.in_turns, group.next_turn, group.unsettled = may_start, nil, false
  end
  unsettled = {}
  indexed.zadd(keys.turns, joining)
  variadic("ZREM", keys.turns, leaving)
  -- Waiting jobs with no group keep their place, or a group that leaves and rejoins would always get ahead of them.
  if leaving[1] and redis.call("ZCARD", keys.turns) == 1 and require("lib.ready.ungrouped").count() == 0 then
    redis.call("ZREM", keys.turns, groups.UNGROUPED)
  end
end

function groups.write()
  groups.settle()
  local states, gone, sizes, unlisted = {}, {}, {}, {}
  for i = 1, #changed do
    local g = changed[i]
    local size, extras = is_listed(g) and g.ready, next(g.extras) and g.extras or false
    if size or g.extras.timer then
      states[#states + 1] = g.name
      states[#states + 1] = cmsgpack.pack(g.ready, g.running, g.timed, g.last_rank, g.head, g.in_turns, extras)
    else
      gone[#gone + 1] = g.name
    end
    if size and size ~= g.size then
      sizes[#sizes + 1], sizes[#sizes + 2] = clock.digits(-size), g.name
    elseif g.size and not size then
      unlisted[#unlisted + 1] = g.name
    end
    g.size, g.changed = size, false
  end
  changed = {}
  indexed.hset(keys.states, states)
  variadic("HDEL", keys.states, gone)
  indexed.zadd(keys.sizes, sizes)
  variadic("ZREM", keys.sizes, unlisted)
end

return groups
