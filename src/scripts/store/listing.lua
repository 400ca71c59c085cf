-- The sorted set `listing`, which exists while somebody may be paging through the waiting jobs.
--
-- A follow-up, or a delayed job whose time has come, is waiting already, and can become ready on either side of a
-- cursor. Such a job is noted here under the score that it had, and q:list goes on treating it as if it had not moved.
-- While the set exists, store/ready/list.lua also leaves every entry in its place, since a cursor may name it.
local commands = require("store.commands")
local jobs = require("store.jobs")
local numbers = require("store.numbers")
local paging = require("store.paging")
local running = require("store.running")

local listing = {}

local LIFE = "600000" -- A cursor is exact for this long after the last page.
local LAST_START = "" -- The score of this member is when the latest walk began. No id is empty.

---@param call jobq.script.Call
---@return boolean
function listing.is_open(call)
  return redis.call("EXISTS", call.keys.listing) == 1
end

--- Starts or prolongs the notes. A Redis user who may not write still gets pages.
---@param call jobq.script.Call
---@param began string
function listing.keep_open(call, began)
  local key = call.keys.listing
  pcall(call.ignore_memory_limit, call)
  redis.pcall("ZADD", key, "GT", began, LAST_START)
  redis.pcall("PEXPIRE", key, LIFE)
end

---@param call jobq.script.Call
---@param job jobq.script.Job
---@return boolean
local function has_moved(call, job)
  local score = redis.call("ZSCORE", call.keys.listing, job.id)
  return score and tonumber(score) == jobs.ready_at(job) or false
end

--- Returns the job that a note is about, if that is still waiting.
---@type jobq.script.Finder
local function noted_job(call, id)
  local job = id ~= LAST_START and not running.holder(call, id) and jobs.live(call, id)
  return job and has_moved(call, job) and job or nil
end

--- Leaves the noted jobs out of a source of ready jobs.
---@param source jobq.script.Source
---@return jobq.script.Source
local function without_moved(source)
  return function(call, position)
    local next_item = source(call, position)
    return function()
      local item = next_item()
      if not item then
        return nil
      end
      return {
        position = item.position,
        job = function()
          local job, work = item.job()
          return job and not has_moved(call, job) and job or nil, work
        end,
      }
    end
  end
end

--- Returns the sources of a walk through waiting jobs: the ready ones, and then those with a time up to `up_to`.
---@param call jobq.script.Call
---@param ready_sources jobq.script.Source[]
---@param timed_sets table<string, jobq.script.Finder>
---@param up_to string
---@return jobq.script.Source[]
function listing.sources(call, ready_sources, timed_sets, up_to)
  local sources, key = {}, call.keys.listing
  local has_notes = commands.checked("ZCARD", key) > 0
  for i, source in ipairs(ready_sources) do
    sources[i] = has_notes and without_moved(source) or source
  end
  timed_sets[key] = noted_job
  sources[#sources + 1] = paging.sorted({ sets = timed_sets, up_to = up_to })
  return sources
end

--- Removes the outdated notes among some, so that the set stays in proportion to the jobs that wait.
---@param call jobq.script.Call
---@param key string
---@param count number
local function prune(call, key, count)
  local first = call.now % math.max(redis.call("ZCARD", key) - count + 1, 1)
  for _, id in ipairs(redis.call("ZRANGE", key, first, first + count - 1)) do
    if id ~= LAST_START and not noted_job(call, id) then
      redis.call("ZREM", key, id)
    end
  end
end

---@param call jobq.script.Call
---@param moved jobq.script.Job[] that have left `delayed` or `followups`
function listing.note_moved(call, moved)
  local key, words = call.keys.listing, {}
  local last_start = moved[1] and tonumber(redis.call("ZSCORE", key, LAST_START))
  if not last_start then
    return
  end
  for _, job in ipairs(moved) do
    local time = jobs.ready_at(job)
    if time and time <= last_start then
      words[#words + 1], words[#words + 2] = numbers.digits(time), job.id
    end
  end
  if words[1] then
    prune(call, key, #words)
    commands.variadic("ZADD", key, words)
  end
end

return listing
