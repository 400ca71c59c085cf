-- A live job that is not running: it is in `delayed` until its time, or in `blocked` until its children have ended, and
-- then ready. The fetch reads no job's hash, so a job's expiry and a large job's size are noted in `expiring` and
-- `sizes` while it waits.
local clock = require("lib.clock")
local partition = require("lib.partition")
local ready = require("lib.ready")
local variadic = require("lib.variadic")
local wakeup = require("lib.wakeup")
local keys = partition.keys

local waiting = {}

---@param job jobq.script.Job
local function note(job)
  if job.header.kib then
    redis.call("HSET", keys.sizes, job.id, job.header.kib)
    partition.present.sizes = true
  end
  if job.expires or job.deadline then
    local expiry = math.min(job.expires or math.huge, job.deadline or math.huge)
    redis.call("ZADD", keys.expiring, clock.digits(expiry), job.id)
    partition.present.expiring = true
    wakeup.due_at(expiry)
  end
end

---@param jobs jobq.script.Job[]
---@param place jobq.script.Place
function waiting.add(jobs, place)
  local due, delayed, earliest = {}, {}, math.huge
  for i = 1, #jobs do
    local job = jobs[i]
    note(job)
    if job.run_at and job.run_at > clock.now then
      delayed[#delayed + 1], delayed[#delayed + 2] = clock.digits(job.run_at), job.id
      earliest = math.min(earliest, job.run_at)
      if job.group then
        require("lib.groups.parked").add("delayed", job, job.run_at)
      end
    else
      due[#due + 1] = job
    end
  end
  if delayed[1] then
    variadic("ZADD", keys.delayed, delayed)
    wakeup.due_at(earliest)
  end
  ready.push(due, place)
end

---@param job jobq.script.Job
function waiting.block(job)
  note(job)
  redis.call("ZADD", partition.workflow_keys.blocked, clock.digits(clock.unique()), job.id)
end

---@param job jobq.script.Job
---@return any
function waiting.is_blocked(job)
  return job.memory and redis.call("ZSCORE", partition.workflow_keys.blocked, job.id)
end

--- Removes the notes on jobs that wait no longer.
---@param ids string[]
function waiting.forget(ids)
  if partition.present.expiring or partition.present.sizes then
    variadic("ZREM", keys.expiring, ids)
    variadic("HDEL", keys.sizes, ids)
  end
end

--- Follows the removal of ids from `delayed`.
---@param ids string[]
function waiting.left_delayed(ids)
  if partition.group_keys then
    require("lib.groups.parked").remove("delayed", ids)
  end
end

--- Renews the notes on a job that has changed and keeps its place.
---@param job jobq.script.Job
function waiting.update(job)
  waiting.forget({ job.id })
  note(job)
end

---@param job jobq.script.Job
function waiting.remove(job)
  waiting.forget({ job.id })
  if waiting.is_blocked(job) then
    redis.call("ZREM", partition.workflow_keys.blocked, job.id)
  elseif redis.call("ZREM", keys.delayed, job.id) == 0 then
    ready.remove(job)
  else
    waiting.left_delayed({ job.id })
  end
end

--- Tells whether a job waits somewhere else than in the list.
---@param job jobq.script.Job
---@return any
function waiting.is_unlisted(job)
  return redis.call("ZSCORE", keys.delayed, job.id) or waiting.is_blocked(job) or ready.is_unlisted(job)
end

--- Counts by state. A follow-up, or a delayed job that no worker has moved yet, is waiting once its time has come.
---@return number waiting
---@return number delayed
function waiting.count()
  local due, timed = 0, 0
  for _, key in ipairs({ keys.delayed, keys.followups }) do
    due, timed = due + redis.call("ZCOUNT", key, "-inf", clock.stamp), timed + redis.call("ZCARD", key)
  end
  return ready.count() + due, timed - due
end

---@return number microseconds for which the oldest job has been ready
function waiting.oldest_age()
  local jobs, oldest = require("lib.jobs"), clock.now
  for _, id in ipairs(ready.oldest()) do
    oldest = math.min(oldest, jobs.ready_at(jobs.live(id)) or oldest)
  end
  for _, key in ipairs({ keys.delayed, keys.followups }) do
    oldest = math.min(oldest, tonumber(redis.call("ZRANGE", key, "0", "0", "WITHSCORES")[2]) or oldest)
  end
  return clock.now - oldest
end

return waiting
