-- One step of q:purge. It removes no more than there were at first, so busy producers cannot keep it going.
--
-- ARGV: shape, token, the receipt's life, cursor ("" at first), state. Returns {jobs removed, the next cursor or ""}.
local ending = require("lib.ending")
local jobs = require("lib.jobs")
local line = require("lib.line")
local q = require("lib.queue")
local keys = q.keys

local STEP = 250
local state, now = ARGV[5], q.digits(q.now)

---@param key string
---@return string? id one whose time has come if waiting jobs are purged, and has not if delayed ones are
local function timed(key)
  local from, to = "-inf", now
  if state == "delayed" then
    from, to = "(" .. now, "+inf"
  end
  local id = redis.call("ZRANGEBYSCORE", key, from, to, "LIMIT", "0", "1")[1]
  redis.call("ZREM", key, id or "")
  return id
end

---@param job jobq.script.Job?
---@return boolean
local function cancel(job)
  if job then
    ending.drop(job, "cancelled")
  end
  return job ~= nil
end

---@param id string out of line already
---@return boolean
local function cancel_live(id)
  line.forget(id)
  local job = redis.call("HEXISTS", keys.running, id) == 0 and jobs.own(jobs.live(id)) or nil
  local cancelled = cancel(job)
  if cancelled then
    ending.make_way(id)
  end
  return cancelled
end

---@param id string
---@return boolean
local function cancel_listed(id)
  if line.consume_stale(id) then
    return false
  elseif q.foreign then
    return require("lib.foreign").examine(id) and cancel_live(id)
  end
  return cancel_live(id)
end

---@return boolean? removed nil when nothing is left
local function remove_waiting()
  local id = state == "waiting" and redis.call("LPOP", keys.queue) or nil
  if id then
    return cancel_listed(id)
  end
  id = timed(keys.followups)
  if id then
    return cancel(jobs.own(jobs.read(id, keys.followup .. id)))
  end
  local member = state == "waiting" and redis.call("ZPOPMIN", keys.ranked)[1]
  id = member and member:sub(line.RANK_DIGITS + 1) or timed(keys.delayed)
  return id and cancel_live(id)
end

---@return boolean? removed
local function remove_dead()
  local id = redis.call("ZRANGE", keys.dead, "0", "0")[1]
  if id then
    local job = jobs.read(id, keys.corpse .. id)
    if job then
      require("lib.marker").release(job)
    end
    ending.remove_dead(id)
    return true
  end
end

return require("lib.once")(function()
  local waiting, delayed = line.count()
  local counts = { waiting = waiting, delayed = delayed, dead = redis.call("ZCARD", keys.dead) }
  local left, removed = tonumber(ARGV[4]) or counts[state], 0
  for _ = 1, STEP do
    local found = removed < left and (state == "dead" and remove_dead or remove_waiting)()
    if found == nil or removed >= left then
      return { removed, "" }
    end
    removed = removed + (found and 1 or 0)
  end
  return { removed, q.digits(left - removed) }
end)
