-- For q:watch: reads a copy's record, and asks that its next change be announced on the stream `endings`.
-- Returns {the record}, {the record, where to read the stream from, the enqueue time, now}, "unkept" or "not_found".
local commands = require("store.commands")
local endings = require("store.endings")
local followups = require("store.followups")
local jobs = require("store.jobs")
local meta = require("store.meta")
local records = require("store.records")
local running = require("store.running")

local LIFE = "60000" -- The empty field keeps the hash for this long after the last watcher has asked.

--- Finds the copy with an enqueue time. If a later one has taken over, that is meant.
---@param call jobq.script.Call
---@param id string
---@param stamp string
---@return jobq.script.Job? copy
---@return string? state
local function find_again(call, id, stamp)
  local job = not running.is_cancelled(call, id) and jobs.live(call, id) or nil
  if job and job.stamp == stamp then
    return job, records.live_state(call, job)
  end
  job = followups.get(call, id)
  if job and job.stamp == stamp then
    return job, records.waiting_state(call, job)
  end
  local state
  job, state = records.ended(call, id)
  if job and (tonumber(job.stamp) or 0) >= stamp + 0 then
    return job, state
  end
  return records.newest_since(call, id, stamp)
end

---@param call jobq.script.Call
---@param id string
---@param stamp? string from the second call on
local function run(call, id, stamp)
  local job, state
  if stamp then
    job, state = find_again(call, id, stamp)
  else
    job, state = records.newest(call, id)
  end
  if not (job and state) then
    return "not_found"
  elseif job.state or state == "dead" then
    return { records.without_log(call, job, state) }
  elseif job.header.keep <= 0 then
    return "unkept"
  end
  call:ignore_memory_limit()
  commands.checked("HSET", call.keys.watching, id, "1", "", "1")
  redis.call("PEXPIRE", call.keys.watching, LIFE)
  if not call.settings.watchers then
    meta.change_settings(call, "watchers=1")
  end
  return { records.without_log(call, job, state), endings.cursor(call), job.stamp or "0", call.now }
end

return { mode = "change", may_only_read = true, run = run }
