-- The ready jobs that have no group: by priority, then first in, first out. They wait in the list or in `ranked`.
local FOREIGN = require("lib.header").FOREIGN
local list = require("lib.ready.list")
local partition = require("lib.partition")
local keys = partition.keys

local ungrouped = {}

---@param jobs jobq.script.Job[]
---@param place jobq.script.Place
function ungrouped.push(jobs, place)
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
end

---@param count number
---@param may_take_solo boolean
---@return jobq.script.Popped?
function ungrouped.pop(count, may_take_solo)
  local ranked = partition.present.ranked and require("lib.ready.ranked")
  local urgent = ranked and ranked.pop(count, "0", may_take_solo)
  if urgent then
    return urgent
  end
  local ids = list.pop(count)
  return ids and { ids = ids, listed = true } or ranked and ranked.pop(count, "+inf", may_take_solo) or nil
end

---@return boolean
function ungrouped.is_solo_next()
  local score = partition.present.ranked and redis.call("ZRANGE", keys.ranked, "0", "0", "WITHSCORES")[2]
  return score and require("lib.ready.ranked").is_solo(score) and (score:find("^%-") ~= nil or list.count() == 0)
    or false
end

---@param job jobq.script.Job
function ungrouped.remove(job)
  if not (job.rank and require("lib.ready.ranked").remove(job)) then
    list.remove(job)
  end
end

---@return number
function ungrouped.count()
  return list.count() + (partition.present.ranked and redis.call("ZCARD", keys.ranked) or 0)
end

return ungrouped
