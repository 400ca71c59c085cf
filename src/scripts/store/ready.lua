-- Where ready ids wait: by priority, then first in, first out. Only this module and store/ready/ decide whether that
-- is the list or `ranked`. A feature can keep some ready jobs itself, through its hooks.
local heads = require("store.ready.heads")
local jobs = require("store.jobs")
local list = require("store.ready.list")
local optional = require("store.optional")
local ranked = require("store.ready.ranked")
local wakeup = require("store.wakeup")

local ready = {}

-- Jobs behind this many others wake nobody. The worker that fetches those does, when it leaves any.
local BACKLOG = 16

--- A job that was fetched and has not run goes back to the front.
---@alias jobq.script.Place "front"|"back"

---@class jobq.script.Popped
---@field ids string[] may be empty although more is ready
---@field listed? boolean|false they come from the list, which other programs may push to

---@param job jobq.script.Job
---@return boolean
function ready.belongs_in_list(job)
  return job.header.priority == 0
end

---@param copies jobq.script.Job[]
---@return boolean
local function all_belong_in_list(copies)
  for i = 1, #copies do
    if not ready.belongs_in_list(copies[i]) then
      return false
    end
  end
  return true
end

---@param call jobq.script.Call
---@param copies jobq.script.Job[]
---@param place jobq.script.Place
local function push_apart(call, copies, place)
  local listed, others = {}, {}
  for _, job in ipairs(copies) do
    if ready.belongs_in_list(job) then
      listed[#listed + 1] = job.id
    else
      others[#others + 1] = job
    end
  end
  list.push(call, listed, place)
  if others[1] then
    ranked.push(call, others, place)
  end
end

--- Tells whether some live copies would all join the list, so that `ready.push` needs only their ids.
---@param call jobq.script.Call
---@param ids string[]
---@return boolean
function ready.are_ids_enough(call, ids)
  return not call.hooks.push_ready and jobs.lack_priority(call, ids)
end

--- Makes jobs ready, in their order.
---@param call jobq.script.Call
---@param copies jobq.script.Job[]? nil if none has an option that matters here
---@param ids string[] theirs
---@param place jobq.script.Place
function ready.push(call, copies, ids, place)
  local own = copies and call:filter("push_ready", copies, place)
  if not own or own == copies and all_belong_in_list(own) then
    if list.push(call, ids, place) < BACKLOG then
      wakeup.set(call, true)
    end
  elseif own[1] then
    push_apart(call, own, place)
    wakeup.set(call, true)
  end
end

--- Takes up to `count` of the next ids that no feature keeps.
---@param call jobq.script.Call
---@param count number
---@return jobq.script.Popped? popped nil if there is none
function ready.pop_own(call, count)
  local has_ranked = call.optional.ranked
  local urgent = has_ranked and ranked.pop(call, count, "0")
  if urgent then
    return urgent
  end
  local ids = list.pop(call, count)
  if ids then
    return { ids = ids, listed = true }
  end
  return has_ranked and ranked.pop(call, count, "+inf")
end

--- Takes up to `count` of the next ids that may start.
---@param call jobq.script.Call
---@param count number
---@param run_length? number how many jobs that have to run in order the worker can take together
---@return jobq.script.Popped? popped nil if there is none
function ready.pop(call, count, run_length)
  return call.hooks.pop_ready and call:ask("pop_ready", count, run_length) or ready.pop_own(call, count)
end

--- Takes up to `count` ids whether or not they may start, for a purge.
---@param call jobq.script.Call
---@param count number
---@return jobq.script.Popped?
function ready.drain(call, count)
  return call:ask("drain_ready", count) or ready.pop_own(call, count)
end

---@param call jobq.script.Call
---@param job jobq.script.Job
function ready.remove(call, job)
  if not (job.rank and ranked.remove(call, job) or call:ask("remove_ready", job)) then
    list.remove(call, job.id)
  end
end

--- Tells whether a job is ready somewhere else than in the list, so that an entry there cannot be its own.
---@param call jobq.script.Call
---@param job jobq.script.Job
---@return any
function ready.is_unlisted(call, job)
  return call:ask("holds_ready", job) or job.rank and ranked.score(call, job)
end

--- Tells, without a command, whether a pop can find a job or an entry to clear away.
---@param call jobq.script.Call
---@return any
function ready.may_have_any(call)
  local found = call.optional
  return list.length(call) > 0 or found.ranked or found.stale or call.hooks.pop_ready
end

--- Counts the jobs that no feature keeps.
---@param call jobq.script.Call
---@return number
function ready.count_own(call)
  local found = call.optional or optional.survey(call)
  local count = found.stale and list.count(call) or list.length(call)
  return found.ranked and count + redis.call("ZCARD", found.ranked) or count
end

---@param call jobq.script.Call
---@return number
function ready.count(call)
  return call:filter("count_ready", ready.count_own(call))
end

--- Returns about how many jobs the features allow to start now, and 0 only if none.
---@param call jobq.script.Call
---@return number
function ready.available(call)
  local count = ready.count_own(call)
  return call.hooks.count_available and call:filter("count_available", count) or count
end

--- Returns a few ids, among which is that of the job that has been ready longest.
---@param call jobq.script.Call
---@return string[]
function ready.oldest(call)
  local ids = {}
  ids[#ids + 1] = heads.oldest(call)
  ids[#ids + 1] = list.head(call)
  return call:filter("oldest_ready", ids)
end

return ready
