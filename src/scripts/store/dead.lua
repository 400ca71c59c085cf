-- The dead jobs, which stay until there are too many or they are too old. Those past a limit are *outdated*: reads
-- leave them out, and transitions/remove.lua removes them.
local commands = require("store.commands")
local jobs = require("store.jobs")
local numbers = require("store.numbers")
local paging = require("store.paging")
local positions = require("jobq.protocol.positions")
local totals = require("store.totals")

local dead = {}

local DEAD_TTL = 14 * 86400 * 1000

---@param call jobq.script.Call
---@return number
local function most(call)
  return call.settings.max_dead and call:share(call.settings.max_dead) or math.huge
end

--- Returns the time up to which deaths are too old.
---@param call jobq.script.Call
---@return number
local function cutoff(call)
  return call.now - (call.settings.dead_ttl or DEAD_TTL) * 1000
end

---@param call jobq.script.Call
---@param job jobq.script.Job
function dead.add(call, job)
  local keys = call.keys
  jobs.set(call, job, { state = "dead", ended = job.ended or call:unique_time() })
  jobs.rename(job, keys.dead_job .. job.id)
  if redis.call("ZADD", keys.dead, numbers.digits(job.ended), job.id) == 0 then -- Its id has died before.
    totals.add(call, "discarded", 1)
  end
end

---@param call jobq.script.Call
---@param ids string[]
function dead.remove(call, ids)
  commands.variadic("ZREM", call.keys.dead, ids)
end

--- Reads the hash of an id's dead copy, even if that is outdated.
---@type jobq.script.Finder
function dead.read(call, id)
  return jobs.read(call, id, call.keys.dead_job .. id)
end

---@param call jobq.script.Call
---@return number current
---@return number outdated these come first in the sorted set
function dead.count(call)
  local all = commands.checked("ZCARD", call.keys.dead)
  if all == 0 then
    return 0, 0
  end
  local outdated =
    math.max(all - most(call), redis.call("ZCOUNT", call.keys.dead, "-inf", numbers.digits(cutoff(call))))
  return all - outdated, outdated
end

---@param call jobq.script.Call
---@param id string
---@return number?
function dead.time_of(call, id)
  return tonumber(redis.call("ZSCORE", call.keys.dead, id))
end

---@param call jobq.script.Call
---@param id string
---@return boolean
local function is_outdated(call, id)
  local _, outdated = dead.count(call)
  local time = outdated > 0 and dead.time_of(call, id)
  if not time then
    return false
  end
  local last = redis.call("ZRANGE", call.keys.dead, outdated - 1, outdated - 1, "WITHSCORES")
  return not positions.is_before({ score = last[2] + 0, member = last[1] }, { score = time, member = id })
end

--- Returns an id's dead copy, unless that is outdated.
---@param call jobq.script.Call
---@param id string
---@return jobq.script.Job?
function dead.get(call, id)
  local job = dead.read(call, id)
  return job and not is_outdated(call, id) and job or nil
end

--- Returns the dead jobs that are not outdated, for paging.sorted.
---@param call jobq.script.Call
---@return jobq.script.Range
function dead.range(call)
  local _, outdated = dead.count(call)
  return { sets = { [call.keys.dead] = dead.read }, up_to = "+inf", skipped = outdated }
end

--- Reads one page, in the order of the deaths. A cursor holds the time of the last death at the start, so that later
--- deaths prolong no walk.
---@param call jobq.script.Call
---@param cursor string "" at first
---@param count number
---@param newest? number walk through only so many of the newest jobs
---@return jobq.script.Item[] items
---@return string cursor "" at the end
function dead.page(call, cursor, count, newest)
  local range = dead.range(call)
  local last, position = cursor:match("^(%d+):(.*)$")
  if not last then
    last = numbers.digits(tonumber(redis.call("ZRANGE", call.keys.dead, "-1", "-1", "WITHSCORES")[2]) or 0)
    range.skipped = math.max(range.skipped, redis.call("ZCARD", call.keys.dead) - (newest or math.huge))
  end
  range.up_to = last
  local items, following = paging.take(call, paging.sorted(range), position or "", count)
  return items, following ~= "" and last .. ":" .. following or ""
end

--- Tells whether a job that died at a time can be added, without that one or another being outdated by it.
---@param call jobq.script.Call
---@param ended number
---@return boolean
function dead.has_room(call, ended)
  return redis.call("ZCARD", call.keys.dead) < most(call) and ended > cutoff(call)
end

return dead
