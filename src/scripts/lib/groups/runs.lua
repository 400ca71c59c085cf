-- A group's running jobs. The hash `group_running` has each one's group, so that a slot is released exactly once, and
-- without reading the job.
local groups = require("lib.groups")
local partition = require("lib.partition")
local variadic = require("lib.variadic")
local keys = partition.group_keys

local runs = {}

local MAX_READ = 2000

--- The groups that have started jobs under a rate in this script, and how many.
local spending = {} ---@type table<string, number>

---@param ids string[]
---@param group_of table<string, string> by id, for those that have a group
function runs.start(ids, group_of)
  local words, ordered = {}, partition.settings.ordered
  for i = 1, #ids do
    local name = group_of[ids[i]]
    if name then
      local group = groups.change(name)
      group.head = ordered and group.running == 0 and ids[i] or group.head
      group.running, words[#words + 1], words[#words + 2] = group.running + 1, ids[i], name
      spending[name] = (spending[name] or groups.rate(group)) and (spending[name] or 0) + 1
    end
  end
  require("lib.indexed").hset(keys.running, words)
end

---@param ids string[]
---@return string[] names the group of each that has one
local function groups_of(ids)
  local names = {}
  for first = 1, #ids, MAX_READ do
    local found = redis.call("HMGET", keys.running, unpack(ids, first, math.min(first + MAX_READ - 1, #ids)))
    for i = 1, #found do
      names[#names + 1] = found[i] or nil
    end
  end
  return names
end

---@param ids string[]
function runs.release(ids)
  local names = groups_of(ids)
  groups.load(names)
  for i = 1, #names do
    local group = groups.change(names[i])
    group.running = math.max(group.running - 1, 0)
    group.head = (group.running > 0 or group.extras.held) and group.head or false
  end
  variadic("HDEL", keys.running, names[1] and ids or {})
end

--- Returns how many jobs of a group its rate allows now. If none, the group waits until it does.
---@param group jobq.script.Group
---@param want number
---@return number
function runs.rate_room(group, want)
  local limit = want > 0 and groups.rate(group)
  if not limit then
    return want
  end
  local rate, spent = require("lib.rate"), spending[group.name] or 0
  local room = rate.room(limit, want + spent) - spent
  if room <= 0 then -- If this fetch has used the room up, `spend_rates` sets the real time.
    groups.change(group.name).extras.rate_until = math.max(rate.opens_at(limit), require("lib.clock").now + 1)
  end
  return room
end

--- Lists the rates that the jobs of this fetch count against.
---@param list jobq.script.Spending[]
function runs.add_spending(list)
  for name, count in pairs(spending) do
    list[#list + 1] = { limit = assert(groups.rate(groups.get(name))), count = count, group = name }
  end
  spending = {}
end

--- Takes jobs that were handed back unstarted out of their groups' rates.
---@param ids string[]
---@param start_by string
function runs.refund_rates(ids, start_by)
  local counts = {}
  for _, name in ipairs(groups_of(ids)) do
    counts[name] = (counts[name] or 0) + 1
  end
  for name, count in pairs(counts) do
    require("lib.rate").refund(keys.rate .. name, count, start_by)
    groups.change(name).extras.rate_until = nil
  end
end

return runs
