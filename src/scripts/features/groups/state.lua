-- The state of this partition's groups, and which of them may start a job. A call reads a group once, changes it in
-- memory, and writes all that have changed at its end.
local commands = require("store.commands")
local group_keys = require("features.groups.keys")
local indexed = require("store.indexed")
local numbers = require("store.numbers")
local options = require("jobq.protocol.options")
local ready = require("store.ready")
local wakeup = require("store.wakeup")

local groups = { UNGROUPED = "" } -- Jobs with no group take their turns under this name, which no group has.

---@class jobq.script.Job
---@field group? string

--- What few groups have.
---@class jobq.script.GroupExtras
---@field own? table<string, number> overrides: concurrency, rate, per, max_waiting and weight
---@field paused? true
---@field throttled_until? number
---@field throttled_for? number the length of that throttle, by which it ends if the clock goes back
---@field rate_until? number
---@field timer? number its score in `group_timers`
---@field credit? number jobs that are left of a turn which has begun
---@field blocked? number its entries in `group_blocked:NAME`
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
---@field latest? string|false the id of the job that joined it last, if a later request may merge with that
---@field size? number|false its score in `group_sizes`, negated; this field and the following are not stored
---@field was? {paused?: true, held?: true} what `group_paused` and `group_held` say of it
---@field next_turn? number its new score in `group_turns`
---@field changed? boolean
---@field unsettled? boolean

--- What one call knows of the groups.
---@class jobq.script.Groups
---@field keys table<string, string>
---@field loaded table<string, jobq.script.Group>
---@field changed jobq.script.Group[]
---@field unsettled jobq.script.Group[] their entries in `group_turns` may be out of date
---@field unplaced table<string, number> by group, the jobs that have been created and do not wait yet
---@field previous table<string, jobq.script.Request> by ordered group, the request that was judged last
---@field popped_from table<string, string> by id, the group of each job that the fetch has popped
---@field started table<string, number> by group, the jobs that the fetch has started under a rate

---@param call jobq.script.Call
---@return jobq.script.Groups
function groups.of(call)
  -- stylua: ignore
  call.groups = call.groups or {
    keys = group_keys.of(call),
    loaded = {}, changed = {}, unsettled = {}, unplaced = {}, previous = {}, popped_from = {}, started = {},
  }
  return call.groups
end

--- Tells whether a partition has the feature, for the entries that work without it too.
---@param call jobq.script.Call
---@return boolean
function groups.are_used(call)
  return call.partition.features.groups == true
end

--- Tells whether q:groups lists a group.
---@param group jobq.script.Group
---@return boolean
local function is_listed(group)
  local extras = group.extras
  return group.ready + group.running + group.timed > 0
    or (extras.held or extras.blocked or extras.paused or extras.own) ~= nil
end

---@param name string
---@param stored string|false
---@return jobq.script.Group
local function parse(name, stored)
  local ready_count, running, timed, last_rank, head, in_turns, extras, latest = 0, 0, 0, 0, false, false, nil, nil
  if stored then
    ready_count, running, timed, last_rank, head, in_turns, extras, latest = cmsgpack.unpack(stored)
  end
  -- stylua: ignore
  local group = {
    name = name, ready = ready_count, running = running, timed = timed, last_rank = last_rank, head = head,
    in_turns = in_turns, extras = extras or {}, latest = latest, size = false, changed = false, unsettled = false,
  }
  group.size = is_listed(group) and ready_count
  if extras and (extras.paused or extras.held) then
    group.was = { paused = extras.paused, held = extras.held }
  end
  return group
end

--- Reads many groups with one command.
---@param call jobq.script.Call
---@param names (string|false)[]
function groups.load(call, names)
  local known, wanted, seen = groups.of(call), {}, {}
  local loaded = known.loaded
  for i = 1, #names do
    local name = names[i]
    if name and not (loaded[name] or seen[name]) then
      wanted[#wanted + 1] = name
      seen[name] = true
    end
  end
  local stored = commands.hmget(known.keys.states, wanted)
  for i = 1, #wanted do
    loaded[wanted[i]] = parse(wanted[i], stored[i])
  end
end

---@param call jobq.script.Call
---@param name string
---@return jobq.script.Group
function groups.get(call, name)
  local loaded = groups.of(call).loaded
  if not loaded[name] then
    groups.load(call, { name })
  end
  return loaded[name]
end

--- Returns a group that the caller is going to change.
---@param call jobq.script.Call
---@param name string
---@return jobq.script.Group
function groups.change(call, name)
  local known = call.groups or groups.of(call)
  local group = known.loaded[name] or groups.get(call, name)
  if not group.unsettled then
    group.unsettled = true
    known.unsettled[#known.unsettled + 1] = group
  end
  if not group.changed then
    group.changed = true
    known.changed[#known.changed + 1] = group
  end
  return group
end

--- Returns a group's override of a setting, or else the queue's setting for all groups.
---@param call jobq.script.Call
---@param group jobq.script.Group
---@param name string
---@return number?
function groups.setting(call, group, name)
  local own = group.extras.own
  return own and own[name] or call.settings["group_" .. name]
end

---@param call jobq.script.Call
---@param group jobq.script.Group
---@return jobq.script.Rate?
function groups.rate(call, group)
  local n = (group.extras.own or call.settings.group_rate) and groups.setting(call, group, "rate")
  if n then
    return { key = groups.of(call).keys.rate .. group.name, n = n, per = groups.setting(call, group, "per") }
  end
end

--- Returns the place of a job that joins a group now. It grows even if Redis's clock goes back.
---@param call jobq.script.Call
---@param job jobq.script.Job
---@return string
function groups.next_rank(call, job)
  local group = groups.change(call, job.group)
  group.latest = call.settings.ordered and job.header.in_turn and job.id or false
  group.last_rank = math.max(call:unique_time(), group.last_rank + 1)
  return numbers.rank(group.last_rank)
end

--- Returns how many jobs a group may start, apart from its rate and a throttle.
---@param call jobq.script.Call
---@param group jobq.script.Group
---@param run_length number how many consecutive jobs of an ordered group the worker can take together
---@return number
function groups.room(call, group, run_length)
  local extras, settings = group.extras, call.settings
  if extras.paused or settings.ordered and (group.running > 0 or extras.held) then
    return 0
  end
  local limit = (extras.own or settings.group_concurrency) and groups.setting(call, group, "concurrency") or math.huge
  return math.min(group.ready, limit - group.running, settings.ordered and run_length or math.huge)
end

--- Lets a group start nothing for a time, unless it is throttled for longer already.
---@param call jobq.script.Call
---@param name string
---@param time number
function groups.throttle(call, name, time)
  local extras = groups.change(call, name).extras
  if time > (extras.throttled_until or 0) then
    extras.throttled_until = time
    extras.throttled_for = time - call.now
  end
end

--- Keeps a group's entry in `group_timers`, and returns whether it waits for a time.
---@param call jobq.script.Call
---@param group jobq.script.Group
---@return boolean
local function set_timer(call, group)
  local extras, key = group.extras, groups.of(call).keys.timers
  if (extras.throttled_until or 0) <= call.now then
    extras.throttled_until = nil
    extras.throttled_for = nil
  end
  if group.ready == 0 or (extras.rate_until or 0) <= call.now then
    extras.rate_until = nil
  end
  local time = (extras.throttled_until or extras.rate_until)
    and math.max(extras.throttled_until or 0, extras.rate_until or 0)
  if time and time ~= extras.timer then
    redis.call("ZADD", key, numbers.digits(time), group.name)
    wakeup.due_at(call, time)
  elseif extras.timer and not time then
    redis.call("ZREM", key, group.name)
  end
  extras.timer = time
  return time ~= nil
end

--- Brings `group_turns` up to date, so that it has exactly the groups which may start a job.
---@param call jobq.script.Call
function groups.settle(call)
  local known = groups.of(call)
  if not known.unsettled[1] then
    return
  end
  local key, joining, leaving = known.keys.turns, {}, {}
  for _, group in ipairs(known.unsettled) do
    local waits = next(group.extras) and set_timer(call, group)
    local may_start = not waits and groups.room(call, group, 1) > 0
    if may_start and (group.next_turn or not group.in_turns) then
      joining[#joining + 1], joining[#joining + 2] = numbers.digits(group.next_turn or call:unique_time()), group.name
    elseif group.in_turns and not may_start then
      leaving[#leaving + 1] = group.name
      group.extras.credit = nil
    end
    group.in_turns = may_start
    group.next_turn = nil
    group.unsettled = false
  end
  known.unsettled = {}
  if joining[1] then
    indexed.zadd(key, joining)
    wakeup.set(call, true)
  end
  commands.variadic("ZREM", key, leaving)
  -- Waiting jobs with no group keep their place, or a group that leaves and rejoins would always get ahead of them.
  if leaving[1] and redis.call("ZCARD", key) == 1 and ready.count_own(call) == 0 then
    redis.call("ZREM", key, groups.UNGROUPED)
  end
end

---@param group jobq.script.Group
---@return string
local function pack(group)
  local extras = next(group.extras) and group.extras or false
  -- stylua: ignore
  return cmsgpack.pack(group.ready, group.running, group.timed, group.last_rank, group.head, group.in_turns, extras,
    group.latest or false)
end

--- An empty group's latest job may still have its marker, so its id stays for as long.
---@param call jobq.script.Call
---@param group jobq.script.Group
---@param outdated string[] gets the key, if it has to go
local function keep_latest(call, group, outdated)
  local key = call.groups.keys.latest .. group.name
  local life = math.min(math.ceil((group.last_rank - call.now) / 1000), 0) + options.DEFAULTS.dedup
  if group.latest and life > 0 then
    redis.call("SET", key, group.latest, "PX", numbers.digits(life))
  elseif not group.latest then
    outdated[#outdated + 1] = key
  end
end

--- Keeps the sorted sets by which operators find the groups that are stopped.
---@param call jobq.script.Call
---@param group jobq.script.Group
local function index_stops(call, group)
  local was, now = group.was or {}, { paused = group.extras.paused, held = group.extras.held }
  for _, flag in ipairs({ "paused", "held" }) do
    if now[flag] and not was[flag] then
      redis.pcall("ZADD", call.groups.keys[flag], "0", group.name)
    elseif was[flag] and not now[flag] then
      redis.pcall("ZREM", call.groups.keys[flag], group.name)
    end
  end
  group.was = now
end

--- Writes the groups that have changed.
---@param call jobq.script.Call
function groups.write(call)
  local known = call.groups
  if not (known and known.changed[1]) then
    return
  end
  groups.settle(call)
  local states, gone, sizes, unlisted, outdated = {}, {}, {}, {}, {}
  for _, group in ipairs(known.changed) do
    local name, size = group.name, is_listed(group) and group.ready
    if size or group.extras.timer then
      states[#states + 1], states[#states + 2] = name, pack(group)
    else
      gone[#gone + 1] = name
      if group.latest ~= nil and call.settings.ordered then
        keep_latest(call, group, outdated)
      end
    end
    if size and size ~= group.size then
      sizes[#sizes + 1], sizes[#sizes + 2] = numbers.digits(-size), name
    elseif group.size and not size then
      unlisted[#unlisted + 1] = name
    end
    if group.was or group.extras.paused or group.extras.held then
      index_stops(call, group)
    end
    group.size = size
    group.changed = false
  end
  known.changed = {}
  indexed.hset(known.keys.states, states)
  commands.variadic("HDEL", known.keys.states, gone)
  indexed.zadd(known.keys.sizes, sizes)
  commands.variadic("ZREM", known.keys.sizes, unlisted)
  commands.delete(outdated)
end

return groups
