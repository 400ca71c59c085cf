-- The sorted set `listing`, which exists while somebody may be paging through the waiting jobs.
--
-- A follow-up, or a delayed job whose time has come, is waiting already, and can become ready on either side of a
-- cursor. Such a job is noted here under the score that it had, and q:list goes on treating it as if it had not moved.
-- While the set exists, lib/ready/list.lua also leaves every entry in its place, since a cursor may name it.
local clock = require("lib.clock")
local jobs = require("lib.jobs")
local partition = require("lib.partition")
local running = require("lib.running")
local keys = partition.keys

local listing = {}

local LIFE = "600000" -- A cursor is exact for this long after the last page.
local LAST_START = "" -- The score of this member is when the latest walk began. No id is empty.

--- Starts or prolongs the notes. A Redis user who may not write still gets pages.
---@param began string
function listing.keep_open(began)
  redis.pcall("DEL", keys.absent) -- As partition.ignore_memory_limit does.
  redis.pcall("ZADD", keys.listing, "GT", began, LAST_START)
  redis.pcall("PEXPIRE", keys.listing, LIFE)
end

---@param job jobq.script.Job
---@return boolean
local function has_moved(job)
  local score = partition.present.listing and redis.call("ZSCORE", keys.listing, job.id)
  return score and tonumber(score) == jobs.ready_at(job) or false
end

--- Returns the job that a note is about, if that is still waiting.
---@param id string
---@return jobq.script.Job?
function listing.job(id)
  local job = id ~= LAST_START and not running.holder(id) and jobs.live(id)
  return job and has_moved(job) and job or nil
end

--- Leaves the noted jobs out of a source of ready jobs.
---@param source jobq.script.Source
---@return jobq.script.Source
function listing.without_moved(source)
  return function(position)
    local next_entry = source(position)
    return function()
      local entry = next_entry()
      return entry
        and {
          position = entry.position,
          job = function()
            local job, work = entry.job()
            return job and not has_moved(job) and job or nil, work
          end,
        }
    end
  end
end

--- Removes the outdated notes among some, so that the set stays in proportion to the jobs that wait.
---@param count number
local function prune(count)
  local first = clock.now % math.max(redis.call("ZCARD", keys.listing) - count + 1, 1)
  for _, id in ipairs(redis.call("ZRANGE", keys.listing, first, first + count - 1)) do
    if id ~= LAST_START and not listing.job(id) then
      redis.call("ZREM", keys.listing, id)
    end
  end
end

---@param moved jobq.script.Job[] that have left `delayed` or `followups`
function listing.note_moved(moved)
  local last_start, words = tonumber(redis.call("ZSCORE", keys.listing, LAST_START)) or 0, {}
  for _, job in ipairs(moved) do
    local time = jobs.ready_at(job)
    if time and time <= last_start then
      words[#words + 1], words[#words + 2] = clock.digits(time), job.id
    end
  end
  if words[1] then
    prune(#words)
    require("lib.variadic")("ZADD", keys.listing, words)
  end
end

return listing
