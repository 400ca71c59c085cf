-- Reads across the places where a job can wait: ready, delayed, blocked, and as a follow-up.
local blocked = require("store.blocked")
local commands = require("store.commands")
local delayed = require("store.delayed")
local followups = require("store.followups")
local jobs = require("store.jobs")
local optional = require("store.optional")
local paging = require("store.paging")
local ready = require("store.ready")

local waiting = {}

local PAGE = 250

--- Returns the state of a live copy that is not running.
---@param call jobq.script.Call
---@param job jobq.script.Job
---@return jobq.script.State
function waiting.state_of(call, job)
  if blocked.has(call, job.id) then
    return "blocked"
  end
  return delayed.time_of(call, job.id) and "delayed" or "ready"
end

--- Tells whether a job waits somewhere else than in the list.
---@param call jobq.script.Call
---@param job jobq.script.Job
---@return any
function waiting.is_unlisted(call, job)
  return waiting.state_of(call, job) ~= "ready" or ready.is_unlisted(call, job)
end

--- Returns the sorted sets of the jobs that have a time, and for each how to find a member's job.
---@param call jobq.script.Call
---@return table<string, jobq.script.Finder>
function waiting.timed_sets(call)
  local sets, key = { [call.keys.delayed] = jobs.live }, optional.find(call, "followups")
  if key then
    sets[key] = followups.read
  end
  return sets
end

--- Counts by state. A follow-up, or a delayed job that no worker has moved yet, is waiting once its time has come.
---@param call jobq.script.Call
---@return number waiting
---@return number delayed
function waiting.count(call)
  local due, timed = 0, 0
  for key in pairs(waiting.timed_sets(call)) do
    due = due + redis.call("ZCOUNT", key, "-inf", call.stamp)
    timed = timed + redis.call("ZCARD", key)
  end
  return ready.count(call) + due, timed - due
end

---@param call jobq.script.Call
---@return number microseconds for which the oldest job has been ready
function waiting.oldest_age(call)
  local oldest = call.now
  for _, id in ipairs(ready.oldest(call)) do
    oldest = math.min(oldest, jobs.ready_at(jobs.live(call, id)) or oldest)
  end
  for key in pairs(waiting.timed_sets(call)) do
    oldest = math.min(oldest, commands.first_score(key) or oldest)
  end
  return call.now - oldest
end

--- Reads one page of the delayed jobs and delayed follow-ups, soonest first.
---@param call jobq.script.Call
---@param position string "" at first
---@return jobq.script.Job[] jobs
---@return string position "" at the end
---@return number seen
function waiting.delayed_page(call, position)
  local range = { sets = waiting.timed_sets(call), above = call.stamp, up_to = "+inf" }
  local items, following = paging.take(call, paging.sorted(range), position, PAGE)
  local found = {}
  for _, item in ipairs(items) do
    local job = item.job()
    if job and not job.broken then
      found[#found + 1] = job
    end
  end
  return found, following, #items
end

return waiting
