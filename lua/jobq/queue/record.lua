-- What q:get and q:list give for a job, from what the scripts return (src/scripts/store/records.lua).
local core = require("jobq.core")
local story = require("jobq.queue.story")
local workflow_record = require("jobq.queue.workflow_record")

local record = {}

---@class jobq.Record
---@field id string
---@field queue? string only client:tagged gives it
---@field name string
---@field args? table
---@field opts table
---@field meta? table
---@field tags? string[]
---@field history? jobq.PastRun[]
---@field group? string
---@field state string
---@field attempt integer
---@field enqueued_at? number
---@field run_at? number
---@field ended_at? number
---@field reason? string why it is delayed or blocked
---@field limiter? string the name of the one that it had to wait for
---@field worker? string
---@field progress? any
---@field result? any
---@field error? string
---@field traceback? string
---@field unhandled_since? number
---@field stopping? boolean a cancelled copy whose handler still runs
---@field fetched_at? number while it runs
---@field blocked_at? number
---@field omitted? table<string, true> which of `args`, `result` and `progress` are too large for Redis to send

---@param list string[] fields and values in turn
---@return table<string, string>
function record.fields(list)
  local fields = {}
  for i = 1, #list, 2 do
    fields[list[i]] = list[i + 1]
  end
  return fields
end

---@param microseconds? string
---@return number?
local function seconds(microseconds)
  return tonumber(microseconds) and tonumber(microseconds) / 1e6
end

---@param bytes? string
---@return any
local function value(bytes)
  return bytes and (core.unpack(bytes))
end

---@param reply table
---@return jobq.Record
function record.new(reply)
  local state = reply[2]
  local fields = record.fields(reply[3])
  local job = core.decode(reply[3])
  local omitted = fields["jobq:omitted"] and {}
  for part in (fields["jobq:omitted"] or ""):gmatch("%S+") do
    omitted[part] = true
  end
  if omitted and omitted.args then
    job.args = nil
    job.problem = nil
  end
  job.opts.deadline = fields["jobq:deadline"] and job.opts.deadline -- q:retry clears it.
  local found = {
    id = reply[1],
    name = job.name,
    args = job.args,
    opts = job.opts,
    meta = job.meta,
    tags = job.tags,
    history = fields["jobq:history"] and story.read_history(fields["jobq:history"]),
    group = job.group,
    state = state,
    attempt = job.failures + ((state == "running" or state == "done") and 1 or 0),
    enqueued_at = job.enqueued_at,
    run_at = seconds(fields["jobq:run_at"]) or job.enqueued_at,
    ended_at = seconds(fields["jobq:ended"]),
    reason = (state == "delayed" or state == "blocked") and (fields["jobq:reason"] or "scheduled") or nil,
    worker = reply[4] or nil,
    stopping = fields["jobq:stopping"] and true,
    fetched_at = fields["jobq:fetched"] ~= "0" and seconds(fields["jobq:fetched"]) or nil,
    blocked_at = state == "blocked" and seconds(fields["jobq:timed"]) or nil,
    progress = value(fields["jobq:progress"]),
    result = value(fields["jobq:result"]),
    omitted = omitted,
    unhandled_since = (state == "delayed" or state == "waiting") and seconds(fields["jobq:unhandled"]) or nil,
    error = not (state == "done" and fields["jobq:unhandled"]) and fields["jobq:error"] or job.problem,
    traceback = fields["jobq:traceback"],
  }
  local ticket = found.reason == "limiter" and value(fields["jobq:ticket"])
  found.limiter = type(ticket) == "table" and ticket.name or nil
  workflow_record.add(found, fields, reply[5])
  return found
end

--- A record for display only. LuaJIT cannot tell 1.0 from 1, so there such a float is a userdata that prints as one.
---@param reply table
---@return jobq.Record
function record.verbatim(reply)
  return core.verbatim(record.new, reply)
end

return record
