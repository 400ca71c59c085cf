-- One step of q:purge. It removes no more than there were at first, so busy producers cannot keep it going.
--
-- ARGV: schema, token, the receipt's life, cursor ("" at first), state, and perhaps a group.
-- Returns {jobs removed, the next cursor or "", "posted" as in cancel.lua or "ok"}.
local clock = require("lib.clock")
local dead = require("lib.dead")
local fetch = require("lib.fetch")
local finish = require("lib.finish")
local partition = require("lib.partition")
local variadic = require("lib.variadic")
local waiting = require("lib.waiting")
local keys = partition.keys

local STEP, BLOCKED_STEP = 250, 50
local state, group = ARGV[5], ARGV[6]

--- Returns ids whose time has come if waiting jobs are purged, and has not if delayed ones are.
---@param key string
---@param count number
---@return string[]
local function timed(key, count)
  local from, to = "-inf", clock.stamp
  if state == "delayed" then
    from, to = "(" .. clock.stamp, "+inf"
  end
  return redis.call("ZRANGEBYSCORE", key, from, to, "LIMIT", "0", count)
end

---@param count number
---@return string[] followups
---@return string[] delayed
local function find_timed(count)
  if not group then
    return timed(keys.followups, count), timed(keys.delayed, count)
  end
  local followups, delayed = {}, {}
  for _, entry in ipairs(timed(partition.group_keys.timed .. group, count)) do
    local id, is_followup = require("lib.groups.parked").parse(entry)
    table.insert(is_followup and followups or delayed, id)
  end
  return followups, delayed
end

---@param count number
---@return number? removed nil when nothing is left
local function remove_live(count)
  local followups, ids = find_timed(count)
  if followups[1] then
    return finish.followups(followups)
  end
  local popped = state == "waiting" and fetch.take(count, { purging = true, group = group })
  if popped then
    return finish.waiting(popped.ids, "cancelled")
  end
  variadic("ZREM", keys.delayed, ids)
  waiting.left_delayed(ids)
  waiting.forget(ids)
  return ids[1] and finish.waiting(ids, "cancelled")
end

---@param count number
---@return number? removed
local function remove_dead(count)
  local ids = redis.call("ZRANGE", keys.dead, "0", count - 1)
  for _, id in ipairs(ids) do
    dead.delete(id)
  end
  return ids[1] and #ids
end

---@param count number
---@return number? removed
local function remove_blocked(count)
  local ids = redis.call("ZRANGE", partition.workflow_keys.blocked, "0", math.min(count, BLOCKED_STEP) - 1)
  variadic("ZREM", partition.workflow_keys.blocked, ids)
  waiting.forget(ids)
  return ids[1] and finish.waiting(ids, "cancelled")
end

---@return number removed
---@return string cursor
local function purge()
  local due, delayed = waiting.count()
  if group and not partition.group_keys then
    return 0, ""
  elseif group then
    due, delayed = require("lib.groups.parked").count(require("lib.groups").get(group))
  end
  local counts = { waiting = due, delayed = delayed, dead = redis.call("ZCARD", keys.dead) }
  counts.blocked = partition.workflow_keys and redis.call("ZCARD", partition.workflow_keys.blocked) or 0
  local remove = state == "dead" and remove_dead or state == "blocked" and remove_blocked or remove_live
  local left, removed, work = tonumber(ARGV[4]) or counts[state], 0, 0
  while work < STEP do
    local found = removed < left and remove(math.min(left - removed, STEP))
    if not found then
      return removed, ""
    end
    removed, work = removed + found, work + (state == "blocked" and STEP or found > 0 and found or STEP / 10)
  end
  return removed, removed < left and clock.digits(left - removed) or ""
end

return require("lib.once")(function()
  local removed, cursor = purge()
  return { removed, cursor, require("lib.script").success() }
end)
