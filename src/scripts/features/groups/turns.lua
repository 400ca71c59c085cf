-- Shares a fetch among the groups that may start a job. The sorted set `group_turns` has them in the order of their
-- turns, so a fetch never looks at one that is full, paused or throttled. Jobs with no group take turns there too.
local grouped = require("features.groups.ready")
local groups = require("features.groups.state")
local numbers = require("store.numbers")
local ready = require("store.ready")
local runs = require("features.groups.runs")

local turns = {}

--- A group during one fetch.
---@class jobq.script.Share
---@field name string
---@field room number jobs that it may still get
---@field count number jobs that it has got
---@field group? jobq.script.Group nil for the jobs with no group
---@field next_turn? number
---@field ids? string[]

---@param call jobq.script.Call
---@param name string
---@param count number
---@param run_length number
---@return jobq.script.Share
local function new_share(call, name, count, run_length)
  if name == groups.UNGROUPED then
    return { name = name, room = ready.count_own(call), count = 0 }
  end
  local group = groups.change(call, name)
  local room = runs.rate_room(call, group, math.min(groups.room(call, group, run_length), count))
  group.in_turns = true -- It is there, even if its state was evicted.
  return { name = name, room = math.max(room, 0), count = 0, group = group }
end

--- Gives a group its turn, or as much of that as there is room for. A turn that is cut short goes on at the next fetch.
---@param call jobq.script.Call
---@param share jobq.script.Share
---@param order jobq.script.Share[] has an entry for each job so far
---@param count number
local function take_turn(call, share, order, count)
  local extras = share.group and share.group.extras or {}
  local credit = extras.credit or extras.own and extras.own.weight or 1
  local jobs = math.min(credit, share.room, count - #order)
  for _ = 1, jobs do
    order[#order + 1] = share
  end
  share.room = share.room - jobs
  share.count = share.count + jobs
  if jobs < credit and #order == count then
    extras.credit = credit - jobs
  else
    extras.credit = nil
    share.next_turn = call:unique_time()
  end
end

--- Gives further turns, in rounds, to the groups that have room.
---@param call jobq.script.Call
---@param open jobq.script.Share[]
---@param order jobq.script.Share[]
---@param count number
local function take_more_turns(call, open, order, count)
  while open[1] do
    local still_open = {}
    for _, share in ipairs(open) do
      if share.room > 0 and #order < count then
        take_turn(call, share, order, count)
        still_open[#still_open + 1] = share
      end
    end
    open = still_open
  end
end

---@param call jobq.script.Call
---@param names string[] the first groups in `group_turns`
---@param count number
---@param run_length number
---@return jobq.script.Share[] shares
---@return jobq.script.Share[] order whose each job is
local function share_out(call, names, count, run_length)
  local shares, order = {}, {}
  for i, name in ipairs(names) do
    if #order == count then
      return shares, order
    end
    shares[i] = new_share(call, name, count, run_length)
    take_turn(call, shares[i], order, count)
  end
  if #names < count then -- No other group is waiting for a turn.
    take_more_turns(call, shares, order, count)
  end
  return shares, order
end

--- Pops the share of the jobs with no group, and returns whether they come from the list.
---@param call jobq.script.Call
---@param share jobq.script.Share
---@return boolean?
local function pop_ungrouped(call, share)
  local key = groups.of(call).keys.turns
  local found = share.count > 0 and ready.pop_own(call, share.count)
  share.ids = found and found.ids or {}
  if share.room > 0 then
    redis.call("ZADD", key, numbers.digits(share.next_turn), groups.UNGROUPED)
  else
    redis.call("ZREM", key, groups.UNGROUPED)
  end
  return found and found.listed
end

--- Returns the ids that the shares have popped, in the order of the turns.
---@param call jobq.script.Call
---@param order jobq.script.Share[]
---@return string[]
local function interleave(call, order)
  local popped_from, ids, grouped_ids, taken = groups.of(call).popped_from, {}, {}, {}
  for i = 1, #order do
    local share = order[i]
    taken[share] = (taken[share] or 0) + 1
    local id = share.ids[taken[share]]
    ids[#ids + 1] = id
    if id and share.group then
      grouped_ids[#grouped_ids + 1] = id
      popped_from[id] = share.name
    end
  end
  grouped.forget(call, grouped_ids)
  return ids
end

--- Takes up to `count` ids, turn by turn. Returns nil if no group may start a job.
---@param call jobq.script.Call
---@param count number
---@param run_length number how many consecutive jobs of an ordered group the worker can take together
---@return jobq.script.Popped?
function turns.pop(call, count, run_length)
  groups.settle(call)
  local key = groups.of(call).keys.turns
  local waiting = redis.call("ZCARD", key)
  if waiting == 0 or waiting == 1 and redis.call("ZREM", key, groups.UNGROUPED) == 1 then
    return nil
  elseif ready.count_own(call) > 0 then
    redis.call("ZADD", key, "NX", numbers.digits(call:unique_time()), groups.UNGROUPED)
  end
  local names = redis.call("ZRANGE", key, "0", numbers.digits(count - 1))
  groups.load(call, names)
  local shares, order = share_out(call, names, count, run_length)
  local listed
  for _, share in ipairs(shares) do
    if share.group then
      share.ids = share.count > 0 and grouped.pop(call, share.name, share.count) or {}
      share.group.next_turn = share.next_turn
    else
      listed = pop_ungrouped(call, share)
    end
  end
  return { ids = interleave(call, order), listed = listed }
end

--- Returns about how many grouped jobs may start now, and 0 only if none may.
---@param call jobq.script.Call
---@return number
function turns.available(call)
  groups.settle(call)
  local keys, settings = groups.of(call).keys, call.settings
  local waiting = redis.call("ZCARD", keys.turns)
  if waiting == 0 then
    return 0
  end
  local each = math.min(settings.ordered or math.huge, settings.group_concurrency or math.huge)
  return math.max(math.min(redis.call("ZCARD", keys.all_ready), waiting * each), 1)
end

return turns
