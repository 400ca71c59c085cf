-- A group's running jobs. The hash `group_running` has each one's group, so that a slot is released exactly once, and
-- without reading the job.
local commands = require("store.commands")
local groups = require("features.groups.state")
local indexed = require("store.indexed")
local rate = require("store.rate")

local runs = {}

---@param call jobq.script.Call
---@param ids string[] that have just been popped
function runs.start(call, ids)
  local known, words, is_ordered = groups.of(call), {}, call.settings.ordered
  local started = known.started
  for i = 1, #ids do
    local name = known.popped_from[ids[i]]
    if name then
      local group = groups.change(call, name)
      if is_ordered and group.running == 0 then
        group.head = ids[i]
      end
      group.running = group.running + 1
      words[#words + 1], words[#words + 2] = ids[i], name
      if started[name] or groups.rate(call, group) then
        started[name] = (started[name] or 0) + 1
      end
    end
  end
  indexed.hset(known.keys.running, words)
end

---@param call jobq.script.Call
---@param ids string[]
function runs.release(call, ids)
  local key, any = groups.of(call).keys.running, false
  local names = commands.hmget(key, ids)
  groups.load(call, names)
  for i = 1, #names do
    if names[i] then
      local group = groups.change(call, names[i])
      group.running = math.max(group.running - 1, 0)
      if group.running == 0 and not group.extras.held then
        group.head = false
      end
      any = true
    end
  end
  if any then
    commands.variadic("HDEL", key, ids)
  end
end

--- Returns how many jobs of a group its rate allows now. If none, the group waits until it does.
---@param call jobq.script.Call
---@param group jobq.script.Group
---@param want number
---@return number
function runs.rate_room(call, group, want)
  local limit = want > 0 and groups.rate(call, group)
  if not limit then
    return want
  end
  local spent = groups.of(call).started[group.name] or 0
  local room = rate.room(call, limit, want + spent) - spent
  if room <= 0 and rate.drop_if_ahead(call, limit) then
    groups.throttle(call, group.name, call.now + limit.per * 1000)
  elseif room <= 0 then -- If this fetch has used the room up, `runs.note_spent` sets the real time.
    groups.change(call, group.name).extras.rate_until = math.max(rate.opens_at(limit), call.now + 1)
  end
  return room
end

--- Lists the rates that the jobs of this fetch count against.
---@param call jobq.script.Call
---@param list jobq.script.Spending[]
function runs.add_spending(call, list)
  for name, count in pairs(groups.of(call).started) do
    list[#list + 1] = { limit = assert(groups.rate(call, groups.get(call, name))), count = count }
  end
end

--- Notes for each of those groups when its rate allows the next job.
---@param call jobq.script.Call
function runs.note_spent(call)
  for name in pairs(groups.of(call).started) do
    local group = groups.change(call, name)
    local limit = assert(groups.rate(call, group))
    group.extras.rate_until = rate.opens_at(limit)
    if group.extras.rate_until > call.now + limit.per * 1000 and rate.drop_if_ahead(call, limit) then
      group.extras.rate_until = nil
      groups.throttle(call, name, call.now + limit.per * 1000)
    end
  end
end

--- Takes jobs that were handed back unstarted out of their groups' rates.
---@param call jobq.script.Call
---@param ids string[]
---@param start_by string
function runs.refund_rates(call, ids, start_by)
  local keys, counts = groups.of(call).keys, {}
  for _, name in ipairs(commands.hmget(keys.running, ids)) do
    if name then
      counts[name] = (counts[name] or 0) + 1
    end
  end
  for name, count in pairs(counts) do
    rate.refund(keys.rate .. name, count, start_by)
    groups.change(call, name).extras.rate_until = nil
  end
end

return runs
