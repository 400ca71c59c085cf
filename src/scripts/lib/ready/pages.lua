-- The ready jobs as sources for read/list.lua, in the order of their fetch.
local jobs = require("lib.jobs")
local list = require("lib.ready.list")
local partition = require("lib.partition")
local ranked = require("lib.ready.ranked")
local waiting = require("lib.waiting")
local keys = partition.keys

local SEARCHED_PER_ENTRY = 100 -- Passing this many entries in a search costs about as much as listing one.

local function ranked_job(member)
  return jobs.live(ranked.id_of(member))
end

local function listed_job(id, position)
  local job, live, searched = jobs.read(id, keys.details .. id), list.is_live(id, position)
  if searched then
    return live and job and not waiting.is_unlisted(job) and job or nil, position / SEARCHED_PER_ENTRY
  end
  return job or partition.foreign == "bare" and { id = id, key = keys.absent, raw = true } or nil
end

---@param range fun(key: string, low: string?, high: string, job: function): jobq.script.Source
---@return jobq.script.Source[]
return function(range)
  local listed = { read = list.range, job = listed_job }
  return { range(keys.ranked, nil, "0", ranked_job), listed, range(keys.ranked, "0", "+inf", ranked_job) }
end
