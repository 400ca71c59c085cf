-- How a copy ends: done, dead, expired or cancelled. It has left the line or `running` by then.
local jobs = require("lib.jobs")
local line = require("lib.line")
local marker = require("lib.marker")
local q = require("lib.queue")
local keys = q.keys

local ending = {}

local MAX_DEAD, DEAD_TTL = 10000, 14 * 86400 * 1000
local MAX_LISTED = 10000 -- finished records of one state
local PRUNE_STEP = 200

--- Wakes whoever is in q:wait.
---@param job jobq.script.Job
local function announce(job)
  if job.watched then
    redis.pcall("XADD", keys.endings, "MAXLEN", "~", "10000", "*", "id", job.id)
    redis.call("PEXPIRE", keys.endings, "60000")
  end
end

--- Keeps the record for `keep`, or deletes it.
---@param job jobq.script.Job
---@param state string
---@param result? string
local function finish(job, state, result)
  local keep = job.header.keep
  if keep > 0 then
    local index = keys.kept .. state
    jobs.set(job, { state = state, ended = q.moment(), result = result })
    jobs.move(job, keys.finished .. job.id)
    redis.call("PEXPIRE", job.key, keep)
    redis.pcall("ZADD", index, q.digits(job.ended + keep * 1000), job.id)
    redis.pcall("ZREMRANGEBYRANK", index, "0", -MAX_LISTED - 1)
    if redis.call("PTTL", index) < keep then
      redis.call("PEXPIRE", index, keep)
    end
  else
    redis.call("UNLINK", job.key)
  end
  q.count(state)
  announce(job)
end

--- Lets the follow-up, if there is one, take the place of a live copy that has ended.
---@param id string
function ending.make_way(id)
  local followup = jobs.own(jobs.followup(id))
  if followup then
    line.promote(followup)
  elseif redis.call("ZREM", keys.followups, id) == 1 then
    q.count("lost")
  end
end

---@param job jobq.script.Job
---@param result? string
function ending.done(job, result)
  if job.failures > 0 then
    jobs.set(job, { error = false, traceback = false })
  end
  finish(job, "done", result)
end

---@param job jobq.script.Job
---@param state "expired"|"cancelled"
function ending.drop(job, state)
  marker.release(job)
  finish(job, state)
end

---@param id string
function ending.remove_dead(id)
  redis.call("ZREM", keys.dead, id)
  redis.call("UNLINK", keys.corpse .. id)
end

--- Removes some of the dead jobs that are too many or too old.
---@return boolean more
function ending.prune_dead()
  local oldest_allowed = q.now - (q.settings.dead_ttl or DEAD_TTL) * 1000
  local excess = math.max(
    redis.call("ZCARD", keys.dead) - q.share(q.settings.max_dead or MAX_DEAD),
    redis.call("ZCOUNT", keys.dead, "-inf", q.digits(oldest_allowed))
  )
  if excess > 0 then
    for _, id in ipairs(redis.call("ZRANGE", keys.dead, "0", math.min(excess, PRUNE_STEP) - 1)) do
      ending.remove_dead(id)
    end
  end
  return excess > PRUNE_STEP
end

--- The job's error is in its hash already.
---@param job jobq.script.Job
function ending.die(job)
  marker.release(job, true)
  jobs.set(job, { state = "dead", ended = q.moment() })
  jobs.move(job, keys.corpse .. job.id)
  redis.call("UNLINK", keys.finished .. job.id)
  redis.call("ZADD", keys.dead, q.digits(job.ended), job.id)
  q.count("died")
  announce(job)
  ending.prune_dead()
end

--- Cancels every live copy. A running one keeps its place in `running`, so that nothing overlaps it.
---@param id string
---@return number copies
function ending.cancel(id)
  local job, followup, copies = jobs.own(jobs.live(id)), jobs.own(jobs.followup(id)), 0
  local running = redis.call("HEXISTS", keys.running, id) == 1
  if job and not running then
    line.remove(job)
    ending.drop(job, "cancelled")
    copies = 1
  elseif job and redis.call("SADD", keys.cancelling, id) == 1 then
    redis.call("COPY", job.key, keys.absent, "REPLACE") -- the worker may be reading the original
    job.key = keys.absent -- which is gone again when the copy has been dropped
    ending.drop(job, "cancelled")
    copies = 1
  end
  redis.call("ZREM", keys.followups, id)
  if followup then
    ending.drop(followup, "cancelled")
    copies = copies + 1
  end
  return copies
end

---@param id string
---@param taken boolean it is out of line already
function ending.expire(id, taken)
  local job = jobs.own(jobs.live(id))
  if job and redis.call("HEXISTS", keys.running, id) == 0 then
    if not taken then
      line.remove(job)
    end
    ending.drop(job, "expired")
    ending.make_way(id)
  end
  line.forget(id)
end

return ending
