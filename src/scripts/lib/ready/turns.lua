-- Shares a fetch among the groups that may start a job. The sorted set `group_turns` has them in the order of their
-- turns, so a fetch never looks at one that is full, paused or throttled. Jobs with no group take turns there too.
local clock = require("lib.clock")
local grouped = require("lib.ready.grouped")
local groups = require("lib.groups")
local partition = require("lib.partition")
local runs = require("lib.groups.runs")
local ungrouped = require("lib.ready.ungrouped")
local keys, settings, UNGROUPED = partition.group_keys, partition.settings, groups.UNGROUPED

local turns = {}

--- A group during one fetch.
---@class jobq.script.Share
---@field name string
---@field room number jobs that it may still get
---@field count number jobs that it has got
---@field group? jobq.script.Group nil for the jobs with no group
---@field solo? boolean its next job has to run alone
---@field next_turn? number
---@field ids? string[]

---@param name string
---@param count number
---@param options jobq.script.PopOptions
---@return jobq.script.Share
local function new_share(name, count, options)
  if name == UNGROUPED then
    return { name = name, room = ungrouped.count(), count = 0, solo = ungrouped.is_solo_next() }
  end
  local group = groups.change(name)
  local room = runs.rate_room(group, math.min(groups.room(group, options.run_length or 1), count))
  local shared = room > 0 and grouped.count_before_solo(group, room) or 0
  group.in_turns = true -- It is there, even if its state was evicted.
  return { name = name, room = shared, count = 0, group = group, solo = room > 0 and shared == 0 }
end

--- Gives a group its turn, or as much of that as there is room for. A turn that is cut short goes on at the next fetch.
---@param share jobq.script.Share
---@param order jobq.script.Share[] has an entry for each job so far
---@param count number
local function take_turn(share, order, count)
  local extras = share.group and share.group.extras or {}
  local credit = extras.credit or extras.own and extras.own.weight or 1
  local jobs = math.min(credit, share.room, count - #order)
  for _ = 1, jobs do
    order[#order + 1] = share
  end
  share.room, share.count = share.room - jobs, share.count + jobs
  extras.credit = jobs < credit and #order == count and credit - jobs or nil
  share.next_turn = extras.credit == nil and clock.unique() or share.next_turn
end

---@param names string[] the first groups in `group_turns`
---@param count number
---@param options jobq.script.PopOptions
---@return jobq.script.Share[] shares
---@return jobq.script.Share[] order whose each job is
---@return boolean? solo
local function share_out(names, count, options)
  local shares, order = {}, {}
  for i, name in ipairs(names) do
    local share = #order < count and new_share(name, count, options)
    if not share or share.solo and order[1] then
      return shares, order
    elseif share.solo and not options.may_take_solo then
      return shares, order, true
    end
    shares[i], share.room = share, share.solo and 1 or share.room
    take_turn(share, order, count)
    if share.solo then
      return shares, order, true
    end
  end
  local open = #names < count and shares or {} -- They get further turns only if no other group is waiting for one.
  while open[1] do
    local still_open = {}
    for _, share in ipairs(open) do
      if share.room > 0 and #order < count then
        take_turn(share, order, count)
        still_open[#still_open + 1] = share
      end
    end
    open = still_open
  end
  return shares, order
end

---@param share jobq.script.Share
---@param options jobq.script.PopOptions
---@param popped jobq.script.Popped
local function pop_ungrouped(share, options, popped)
  local found = share.count > 0 and ungrouped.pop(share.count, share.solo and options.may_take_solo or false)
  share.ids, popped.listed = found and found.ids or {}, found and found.listed
  if share.room > 0 then
    redis.call("ZADD", keys.turns, clock.digits(share.next_turn), UNGROUPED)
  else
    redis.call("ZREM", keys.turns, UNGROUPED)
  end
end

--- Takes up to `count` ids, turn by turn. Returns nil if no group may start a job.
---@param count number
---@param options jobq.script.PopOptions
---@return jobq.script.Popped?
function turns.pop(count, options)
  groups.settle()
  local waiting = redis.call("ZCARD", keys.turns)
  if waiting == 0 or waiting == 1 and redis.call("ZREM", keys.turns, UNGROUPED) == 1 then
    return nil
  elseif ungrouped.count() > 0 then
    redis.call("ZADD", keys.turns, "NX", clock.digits(clock.unique()), UNGROUPED)
  end
  local names = redis.call("ZRANGE", keys.turns, "0", clock.digits(count - 1))
  groups.load(names)
  local shares, order, solo = share_out(names, count, options)
  local ids, grouped_ids, group_of = {}, {}, {}
  local popped = { ids = ids, solo = solo, group_of = group_of }
  for _, share in ipairs(shares) do
    if share.group then
      share.ids, share.group.next_turn = share.count > 0 and grouped.pop(share.name, share.count) or {}, share.next_turn
    else
      pop_ungrouped(share, options, popped)
    end
    share.count = 0
  end
  for i = 1, #order do
    local share = order[i]
    local id = share.ids[share.count + 1]
    share.count, ids[#ids + 1] = share.count + 1, id
    if id and share.group then
      grouped_ids[#grouped_ids + 1], group_of[id] = id, share.name
    end
  end
  grouped.forget(grouped_ids)
  return popped
end

--- Returns about how many grouped jobs may start now, and 0 only if none may.
---@return number
function turns.available()
  groups.settle()
  local waiting = redis.call("ZCARD", keys.turns)
  if waiting == 0 then
    return 0
  end
  local each = math.min(settings.ordered or math.huge, settings.group_concurrency or math.huge)
  return math.max(math.min(redis.call("ZCARD", keys.all_ready), waiting * each), 1)
end

return turns
