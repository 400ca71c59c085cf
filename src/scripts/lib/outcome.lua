-- What becomes of a running job. A worker's mark goes in, and a verdict comes out:
--
--   marks     d done, k done with a record to keep, f failed, x failed for good, l later, b handed back unstarted,
--             u handed back unfinished, m its details are missing; and from recovery, c crashed, s was in a batch
--             that crashed
--   verdicts  d done, r to be retried, x dead, l put off, b back in line, s superseded, c cancelled, m lost
local ending = require("lib.ending")
local jobs = require("lib.jobs")
local line = require("lib.line")
local marker = require("lib.marker")
local q = require("lib.queue")
local keys = q.keys

local outcome = {}

local MAX_BACKOFF = 3600 * 1000

--- Doubles, with up to a quarter added. Redis seeds math.random the same for every script.
---@param job jobq.script.Job
---@param failures number
---@return number microseconds
local function backoff(job, failures)
  local jitter = tonumber(redis.sha1hex(job.id .. q.digits(q.now)):sub(1, 4), 16) / 65536
  return math.min(job.header.backoff * 2 ^ math.min(failures - 1, 40) * (1 + jitter / 4), MAX_BACKOFF) * 1000
end

--- A run has ended and wants another. Only one copy may wait, so a follow-up takes over.
---@param job jobq.script.Job
---@param fields table what the next run inherits
---@param verdict "r"|"l"|"x"
---@return string verdict
local function go_on(job, fields, verdict)
  local followup = jobs.own(jobs.followup(job.id))
  fields.expires = false
  if verdict ~= "x" then
    fields.progress = false
  end
  if followup then
    local equal = jobs.comparer(job)(followup)
    marker.release(job, true)
    redis.call("UNLINK", job.key)
    jobs.set(followup, { watched = job.watched or nil })
    if not equal then
      q.count("superseded")
      line.promote(followup)
      return "s"
    end
    redis.call("ZREM", keys.followups, job.id)
    jobs.make_live(followup)
    fields.run_at = fields.run_at and math.max(fields.run_at, followup.run_at or 0)
    fields.solo = fields.solo or job.solo or nil
    job = followup
    if verdict == "x" then
      q.count("died")
    end
  end
  fields.since = job.header.debounce and fields.run_at -- debounce_max counts afresh for the next run
  jobs.set(job, fields)
  if verdict == "x" then
    ending.die(job)
  else
    line.add(job)
  end
  return verdict
end

---@param job jobq.script.Job
---@param mark "f"|"x"|"c"
---@param note string "LENGTH:" .. traceback .. message, the length being the traceback's
---@return string verdict
local function fail(job, mark, note)
  local length, text = note:match("^(%d+):(.*)$")
  local traceback, failures = text:sub(1, tonumber(length)), job.failures + 1
  local fields = { failures = failures, error = text:sub(#traceback + 1), traceback = traceback ~= "" and traceback }
  if job.broken then
    fields.error = nil -- jobs.own has said what the key held
  end
  if mark == "x" or failures >= job.header.attempts then
    return go_on(job, fields, "x")
  end
  fields.run_at = math.floor(q.now + (mark == "c" and 0 or backoff(job, failures)))
  fields.solo = mark == "c" and "1" or nil
  local verdict = go_on(job, fields, "r")
  if verdict == "r" then
    q.count("retried")
  end
  return verdict
end

---@param id string
---@param mark string
---@param note? string
---@return string verdict
function outcome.settle(id, mark, note)
  redis.call("HDEL", keys.running, id)
  local job, verdict = jobs.own(jobs.live(id)), "d"
  if redis.call("SREM", keys.cancelling, id) == 1 then
    redis.call("UNLINK", job and job.key or keys.absent)
    verdict = "c"
  elseif mark == "d" or mark == "k" then
    if job then
      ending.done(job, note)
    else
      q.count("done")
    end
  elseif mark == "m" or not job then
    q.count("lost")
    if job then
      return "m" -- enqueued again since, and in line by itself
    end
    verdict = "m"
  elseif mark == "b" or mark == "u" or mark == "s" then
    if mark ~= "b" then
      jobs.set(job, { solo = mark == "s" and "1" or nil, expires = false })
    end
    line.add(job, true)
    return "b"
  elseif mark == "l" then
    return go_on(job, { failures = job.failures, run_at = q.now + tonumber(note) * 1000 }, "l")
  else
    return fail(job, mark, note or "0:")
  end
  ending.make_way(id)
  return verdict
end

return outcome
