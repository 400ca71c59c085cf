-- Waiting for a job's end.
local await_announcement = require("jobq.queue.announcement")
local by_id = require("jobq.queue.by_id")
local check = require("jobq.util.check")
local core = require("jobq.core")
local log = require("jobq.util.log")
local record = require("jobq.queue.record")
local runtime = require("jobq.runtime")

local TIMEOUT = check.seconds(0, math.huge)
local PAUSE_AFTER_FAILURE = 0.1
local FINAL_READ = 0.5 -- how long the last read, after the deadline, may take

--- Asks for a job's end to be announced. The state is "ended", "live", "unkept" or "not_found".
---@param partitions jobq.Partitions
---@param id string
---@param copy? string which copy of the id is meant, from an earlier reply
---@param deadline? number
---@return {state: string, job?: jobq.Record, cursor: string, copy: string, partition: jobq.Partition}?
---@return string? message
---@return string? code
local function watch(partitions, id, copy, deadline)
  local asked = {}
  local reply, message, code =
    partitions:call({ script = "wait", words = { id, copy }, id = id, deadline = deadline, asked = asked })
  if not reply then
    return nil, message, code
  elseif reply[1] == "ended" then
    return { state = "ended", job = record.new(reply[2]) }
  end
  return { state = reply[1], cursor = reply[2], copy = reply[3], partition = asked[#asked] }
end

---@param job jobq.Record
---@return jobq.Record?
---@return string? message
---@return string? code
local function result_of(job)
  if job.state == "done" and job.omitted and job.omitted.result then
    local text = "the job '%s' is done, but its result seems to be past Redis's client-output-buffer-limit"
    return nil, text:format(log.printable(job.id)), "too_big"
  elseif job.state == "done" then
    return job
  end
  local why = job.state == "dead" and job.error and ": " .. log.printable(job.error) or ""
  return nil, ("the job '%s' is %s%s"):format(log.printable(job.id), job.state, why), job.state
end

---@param self jobq.Queue
---@param given string|integer
---@param timeout number
local function wait(self, given, timeout)
  local deadline = core.now() + check.value(timeout, TIMEOUT, "the timeout")
  local partitions = self._partitions
  local id, message, code = core.check_id(given)
  if not id then
    return nil, message, code
  end
  local router = partitions.router
  local copy -- which copy of the id it is, once it has been seen
  local heard
  while true do
    local reply
    reply, message, code = watch(partitions, id, copy, copy and math.min(router:deadline(), deadline + FINAL_READ))
    local late = core.now() >= deadline
    if not reply then
      if late or not copy or code ~= "unavailable" then -- an outage in the middle of the wait does not end it
        return nil, message, code
      end
      runtime.current().sleep(PAUSE_AFTER_FAILURE)
    elseif reply.state == "ended" then
      return result_of(reply.job)
    elseif reply.state == "not_found" then
      return by_id.not_found(self, "job", id)
    elseif reply.state == "unkept" then
      return nil,
        ("the job '%s' has no option 'keep', so it leaves nothing to wait for"):format(log.printable(id)),
        "invalid"
    elseif late then
      return nil, ("the job '%s' has not ended within %g s"):format(log.printable(id), timeout), "timeout"
    else
      copy = reply.copy
      heard = await_announcement(router, reply.partition, { id = id, cursor = reply.cursor, heard = heard }, deadline)
    end
  end
end

return { methods = { wait = wait } }
