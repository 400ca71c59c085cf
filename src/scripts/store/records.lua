-- What q:get and q:list return for a copy: {id, state, the fields of its hash, worker}. A feature may add to that.
-- The fields jobq:stopping and jobq:fetched are not stored.
local arguments = require("store.arguments")
local blocked = require("store.blocked")
local dead = require("store.dead")
local followups = require("store.followups")
local jobs = require("store.jobs")
local kept = require("store.kept")
local lease = require("store.lease")
local numbers = require("store.numbers")
local running = require("store.running")

local records = {}

local MAX_BRIEF_PART = 16 * 1024
local PARTS = { ["jobq:result"] = "result", ["jobq:progress"] = "progress", ["jobq:log"] = "log" }

---@param field string
---@return string?
local function part_of(field)
  return arguments.is_argument(field) and "args" or PARTS[field]
end

--- Returns a hash without its large values, for a client whose connection Redis closes when it asks for them all.
--- The field `jobq:omitted` names the parts that are left out.
---@param key string
---@return string[] fields and values in turn
local function read_briefly(key)
  local _, by_field = jobs.measure(key)
  local by_part, omitted, fields = { args = 0, result = 0, progress = 0, log = 0 }, {}, {}
  for field, bytes in pairs(by_field) do
    local part = part_of(field)
    if part then
      by_part[part] = by_part[part] + bytes
    end
  end
  for field in pairs(by_field) do
    if (by_part[part_of(field) or ""] or 0) <= MAX_BRIEF_PART then
      fields[#fields + 1], fields[#fields + 2] = field, redis.call("HGET", key, field)
    end
  end
  for part, bytes in pairs(by_part) do
    if bytes > MAX_BRIEF_PART and part ~= "log" then -- No record shows it.
      omitted[#omitted + 1] = part
    end
  end
  if omitted[1] then
    fields[#fields + 1], fields[#fields + 2] = "jobq:omitted", table.concat(omitted, " ")
  end
  return fields
end

--- Returns the state that users see of a live copy or a follow-up that is not running.
---@param call jobq.script.Call
---@param job jobq.script.Job
---@return string
function records.waiting_state(call, job)
  if blocked.has(call, job.id) and not followups.is_followup(call, job) then
    return "blocked"
  end
  return job.run_at and job.run_at > call.now and "delayed" or "waiting"
end

---@param call jobq.script.Call
---@param job jobq.script.Job the live copy
---@return string
function records.live_state(call, job)
  return running.holder(call, job.id) and "running" or records.waiting_state(call, job)
end

---@param call jobq.script.Call
---@param job jobq.script.Job
---@param state string
---@return table
function records.of(call, job, state)
  local holder, fields = state == "running" and running.holder(call, job.id), {}
  if not job.broken then
    fields = call.reply_size == "brief" and read_briefly(job.key) or redis.call("HGETALL", job.key)
  end
  if (holder or state == "cancelled") and running.is_cancelled(call, job.id) then
    fields[#fields + 1], fields[#fields + 2] = "jobq:stopping", "1"
  end
  if holder then
    fields[#fields + 1], fields[#fields + 2] = "jobq:fetched", numbers.digits(lease.fetched_at(call, holder))
  end
  local record = { job.id, state, fields, holder and (lease.parse_holder(holder)) or false }
  call:notify("record", job, record)
  return record
end

--- The same for a caller that has no use for the log, which can be most of a record.
---@param call jobq.script.Call
---@param job jobq.script.Job
---@param state string
---@return table
function records.without_log(call, job, state)
  local record = records.of(call, job, state)
  local fields = record[3]
  for i = 1, #fields, 2 do
    if fields[i] == "jobq:log" then
      fields[i + 1] = ""
    end
  end
  return record
end

--- Returns the copy that ended last, of those that left a record.
---@param call jobq.script.Call
---@param id string
---@return jobq.script.Job? copy
---@return string? state
function records.ended(call, id)
  local finished = kept.read(call, id)
  if finished and finished.state then -- A death removes this record, so it is the later of the two.
    return finished, finished.state
  end
  local job = dead.get(call, id)
  return job, job and "dead"
end

---@param call jobq.script.Call
---@param id string
---@return jobq.script.Job? copy
---@return string? state
function records.newest(call, id)
  local followup = followups.get(call, id)
  if followup then
    return followup, records.waiting_state(call, followup)
  end
  local job = jobs.live(call, id)
  if job and not job.elsewhere and not running.is_cancelled(call, id) then
    return job, records.live_state(call, job)
  end
  return records.ended(call, id)
end

--- For a caller that follows one copy: the newest, unless that is older than the one with an enqueue time.
---@param call jobq.script.Call
---@param id string
---@param stamp? string
---@return jobq.script.Job? copy
---@return string? state
function records.newest_since(call, id, stamp)
  local job, state = records.newest(call, id)
  if job and stamp and job.ended and (tonumber(job.stamp) or 0) < stamp + 0 then
    return nil
  end
  return job, state
end

--- Returns each copy of an id, the newest first. One that is stopping was cancelled, and still runs.
---@param call jobq.script.Call
---@param id string
---@return {record: table, is_stopping: boolean}[]
function records.copies(call, id)
  local copies, live = {}, jobs.live(call, id)
  local stopping = live and running.is_cancelled(call, id) and live
  local function add(job, state)
    if job and state and not job.elsewhere then
      copies[#copies + 1] = { record = records.of(call, job, state), is_stopping = job == stopping }
    end
  end
  local followup, finished = followups.get(call, id), kept.read(call, id)
  add(followup, followup and records.waiting_state(call, followup))
  add(live, live and records.live_state(call, live))
  -- A cancel writes the kept record at once, although that copy is still running.
  if finished and not (stopping and finished.stamp == stopping.stamp) then
    add(finished, finished.state)
  end
  add(dead.get(call, id), "dead")
  return copies
end

return records
