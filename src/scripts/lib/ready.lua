-- Where ready ids wait. No code outside this module and lib/ready/ knows whether that is the list or the sorted set.
local FOREIGN = require("lib.header").FOREIGN
local list = require("lib.ready.list")
local partition = require("lib.partition")
local wakeup = require("lib.wakeup")
local keys = partition.keys

local ready = {}

--- A job that was fetched and has not run goes back to the front.
---@alias jobq.script.Place "front"|"back"

---@class jobq.script.Popped
---@field ids string[] may be empty although more is ready
---@field listed? boolean they come from the list, which other programs may push to
---@field solo? boolean the next job has to run alone; it is in `ids` if the caller may take it

--- Makes jobs ready, in their order.
---@param jobs jobq.script.Job[]
---@param place jobq.script.Place
function ready.push(jobs, place)
  local listed, others, count = {}, {}, #jobs
  for i = 1, count do
    local job = jobs[place == "front" and count + 1 - i or i]
    local header = job.header
    if job.solo or header.priority ~= 0 or header.tags == FOREIGN and not job.raw then
      table.insert(others, place == "front" and 1 or #others + 1, job)
    else
      listed[#listed + 1] = job.id
    end
  end
  list.push(listed, place == "front" and "LPUSH" or "RPUSH")
  if others[1] then
    require("lib.ready.ranked").push(others, place)
  end
  wakeup.wanted = wakeup.wanted or count > 0
end

--- Takes up to `count` of the next ids: by priority, then first in, first out.
---@param count number
---@param may_take_solo boolean
---@return jobq.script.Popped? popped nil if nothing is ready
function ready.pop(count, may_take_solo)
  local ranked = partition.present.ranked and require("lib.ready.ranked")
  local urgent = ranked and ranked.pop(count, "0", may_take_solo)
  if urgent then
    return urgent
  end
  local ids = list.pop(count)
  return ids and { ids = ids, listed = true } or ranked and ranked.pop(count, "+inf", may_take_solo) or nil
end

---@param job jobq.script.Job
function ready.remove(job)
  if not (job.rank and require("lib.ready.ranked").remove(job)) then
    list.remove(job)
  end
end

--- Tells whether a job is ready somewhere else than in the list, so that an entry there cannot be its own.
---@param job jobq.script.Job
---@return any
function ready.is_unlisted(job)
  return job.rank and redis.call("ZSCORE", keys.ranked, job.rank .. job.id)
end

--- Returns a foreign id to the head of the list, as its producer left it.
---@param id string
function ready.relist(id)
  redis.call("LPUSH", keys.queue, id)
  wakeup.wanted = true
end

---@return number
function ready.count()
  return list.count() + (partition.present.ranked and redis.call("ZCARD", keys.ranked) or 0)
end

--- Returns a few ids, among which is that of the job that has been ready longest.
---@return string[]
function ready.oldest()
  local ids = require("lib.ready.heads").oldest()
  ids[#ids + 1] = list.head()
  return ids
end

--- Returns the key to which other programs push. They wake nobody, so an idle worker has to watch it.
---@return string
function ready.foreign_key()
  return keys.queue
end

return ready
