-- Where a live job waits: in `delayed` until its time, then in `ranked` if it has to go out of turn, or else in the
-- plain list. Removing from the middle of a long list is slow, so such an entry is noted in `stale` instead.
local header = require("lib.header")
local jobs = require("lib.jobs")
local q = require("lib.queue")
local keys = q.keys

local line = { RANK_DIGITS = 16, SOLO = "-inf" }

local NEAR = 64 -- entries from an end of the list that are cheap to search
local ALL_STALE = "" -- the field of `stale` with the sum of the others; no id is empty

---@param job jobq.script.Job
---@param front? boolean
local function add_ready(job, front)
  local h = job.header
  if job.solo or h.priority ~= 0 or h.tags == header.FOREIGN and not job.raw then
    if not (front and job.rank) then
      jobs.set(job, { rank = string.format("%016d", q.moment()) })
    end
    redis.call("ZADD", keys.ranked, job.solo and line.SOLO or 0 - h.priority, job.rank .. job.id)
  else
    redis.call(front and "LPUSH" or "RPUSH", keys.queue, job.id)
    if q.foreign then
      redis.call("SADD", keys.native, job.id)
    end
  end
  q.wake = true
end

--- Notes beside the line what the fetch has to know without reading the job.
---@param job jobq.script.Job
local function note(job)
  if job.header.kib then
    redis.call("HSET", keys.sizes, job.id, job.header.kib)
  end
  if job.expires then
    redis.call("ZADD", keys.expiring, q.digits(job.expires), job.id)
    q.due_at(job.expires)
  end
end

--- Puts a live job in line.
---@param job jobq.script.Job
---@param front? boolean it was fetched and not started, and gets its place back
function line.add(job, front)
  note(job)
  if job.run_at and job.run_at > q.now then
    redis.call("ZADD", keys.delayed, q.digits(job.run_at), job.id)
    q.due_at(job.run_at)
  else
    add_ready(job, front)
  end
end

--- Whether an entry just taken from the list was a stale one. An id's stale entries come before its live one.
---@param id string
---@return boolean
function line.consume_stale(id)
  local count = id ~= ALL_STALE and tonumber(redis.call("HGET", keys.stale, id))
  if not count then
    return false
  end
  if redis.call("HINCRBY", keys.stale, ALL_STALE, "-1") <= 0 then
    redis.call("UNLINK", keys.stale)
  elseif count > 1 then
    redis.call("HSET", keys.stale, id, count - 1)
  else
    redis.call("HDEL", keys.stale, id)
  end
  return true
end

---@param id string
local function unlist(id)
  redis.call("SREM", keys.native, id)
  if redis.call("LPOS", keys.queue, id, "RANK", "-1", "MAXLEN", NEAR) then
    redis.call("LREM", keys.queue, "-1", id)
  elseif redis.call("LLEN", keys.queue) > NEAR then
    redis.call("HINCRBY", keys.stale, id, "1")
    redis.call("HINCRBY", keys.stale, ALL_STALE, "1")
  end
  for _ = 1, NEAR do
    local head = redis.call("LINDEX", keys.queue, "0")
    if not (head and line.consume_stale(head)) then
      break
    end
    redis.call("LPOP", keys.queue)
  end
end

--- Forgets what is noted beside the line about a job that leaves it.
---@param id string
function line.forget(id)
  redis.call("ZREM", keys.expiring, id)
  redis.call("HDEL", keys.sizes, id)
end

--- For a job that has changed in place.
---@param job jobq.script.Job
function line.update(job)
  line.forget(job.id)
  note(job)
end

--- Takes a waiting or delayed job out of line.
---@param job jobq.script.Job
function line.remove(job)
  line.forget(job.id)
  if redis.call("ZREM", keys.delayed, job.id) == 1 then
    return
  elseif job.rank and redis.call("ZREM", keys.ranked, job.rank .. job.id) == 1 then
    return
  elseif job.raw and q.foreign and redis.call("LLEN", keys.queue) <= NEAR * NEAR then
    redis.call("LREM", keys.queue, "0", job.id) -- a foreign id can be listed many times
  else
    unlist(job.id)
  end
end

--- Whether a job that is not running waits somewhere other than in the list.
---@param job jobq.script.Job
---@return any
function line.is_unlisted(job)
  return redis.call("ZSCORE", keys.delayed, job.id)
    or job.rank and redis.call("ZSCORE", keys.ranked, job.rank .. job.id)
end

---@return number waiting
---@return number delayed
function line.count()
  local now = q.digits(q.now)
  local stale = tonumber(redis.call("HGET", keys.stale, ALL_STALE)) or 0
  local due = redis.call("ZCOUNT", keys.delayed, "-inf", now) + redis.call("ZCOUNT", keys.followups, "-inf", now)
  local timed = redis.call("ZCARD", keys.delayed) + redis.call("ZCARD", keys.followups)
  return math.max(redis.call("LLEN", keys.queue) - stale, 0) + redis.call("ZCARD", keys.ranked) + due, timed - due
end

--- Parks a copy until the live one has ended.
---@param job jobq.script.Job
function line.add_followup(job)
  redis.call("ZADD", keys.followups, q.digits(job.run_at or q.now), job.id)
end

--- Makes the follow-up the live copy.
---@param followup jobq.script.Job
function line.promote(followup)
  redis.call("ZREM", keys.followups, followup.id)
  jobs.make_live(followup)
  line.add(followup)
end

return line
