-- Where ready ids wait. No code outside this module and lib/ready/ knows whether that is the list, `ranked` or a group.
local partition = require("lib.partition")
local ungrouped = require("lib.ready.ungrouped")
local wakeup = require("lib.wakeup")
local keys = partition.keys

local ready = {}

--- A job that was fetched and has not run goes back to the front.
---@alias jobq.script.Place "front"|"back"

---@class jobq.script.PopOptions
---@field may_take_solo boolean
---@field run_length? number how many consecutive jobs of an ordered group the worker can take together

---@class jobq.script.Popped
---@field ids string[] may be empty although more is ready
---@field listed? boolean|false they come from the list, which other programs may push to
---@field solo? boolean the next job has to run alone; it is in `ids` if the caller may take it
---@field group_of? table<string, string> by id

--- Makes jobs ready, in their order.
---@param jobs jobq.script.Job[]
---@param place jobq.script.Place
function ready.push(jobs, place)
  if partition.group_keys then
    local with_group, without = {}, {}
    for i = 1, #jobs do
      local list = jobs[i].group and with_group or without
      list[#list + 1] = jobs[i]
    end
    require("lib.ready.grouped").push(with_group, place)
    jobs = without
  end
  ungrouped.push(jobs, place)
  wakeup.wanted = wakeup.wanted or jobs[1] ~= nil
end

--- Takes up to `count` of the next ids that their groups allow to start.
---@param count number
---@param options jobq.script.PopOptions
---@return jobq.script.Popped? popped nil if there is none
function ready.pop(count, options)
  return partition.group_keys and require("lib.ready.turns").pop(count, options)
    or ungrouped.pop(count, options.may_take_solo)
end

--- Takes up to `count` ids whatever their groups allow, for a purge.
---@param count number
---@param only {group?: string}
---@return jobq.script.Popped?
function ready.drain(count, only)
  local ids = partition.group_keys and require("lib.ready.grouped").drain(count, only.group)
  return ids and { ids = ids } or not only.group and ungrouped.pop(count, true) or nil
end

---@param job jobq.script.Job
function ready.remove(job)
  (job.group and require("lib.ready.grouped") or ungrouped).remove(job)
end

--- Tells whether a job is ready somewhere else than in the list, so that an entry there cannot be its own.
---@param job jobq.script.Job
---@return any
function ready.is_unlisted(job)
  return job.group or job.rank and redis.call("ZSCORE", keys.ranked, job.rank .. job.id)
end

--- Returns a foreign id to the head of the list, as its producer left it.
---@param id string
function ready.relist(id)
  redis.call("LPUSH", keys.queue, id)
  wakeup.wanted = true
end

---@return number
function ready.count()
  return ungrouped.count() + (partition.group_keys and redis.call("ZCARD", partition.group_keys.all_ready) or 0)
end

--- Returns about how many jobs their groups allow to start now, and 0 only if none.
---@return number
function ready.available()
  return ungrouped.count() + (partition.group_keys and require("lib.ready.turns").available() or 0)
end

--- Returns a few ids, among which is that of the job that has been ready longest.
---@return string[]
function ready.oldest()
  local ids = require("lib.ready.heads").oldest()
  ids[#ids + 1] = require("lib.ready.list").head()
  ids[#ids + 1] = partition.group_keys and redis.call("ZRANGE", partition.group_keys.all_ready, "0", "0")[1]
  return ids
end

--- Returns the key to which other programs push. They wake nobody, so an idle worker has to watch it.
---@return string
function ready.foreign_key()
  return keys.queue
end

return ready
