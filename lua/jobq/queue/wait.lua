-- Waiting for a job's end.
local check = require("jobq.util.check")
local core = require("jobq.core")
local inspect = require("jobq.queue.inspect")
local log = require("jobq.util.log")
local read_endings = require("jobq.storage.endings")
local record = require("jobq.storage.record")
local runtime = require("jobq.runtime")

local listen = ngx and require("jobq.storage.listener")

local TIMEOUT = check.seconds(0, math.huge)
local RECHECK = 5 -- in case an announcement was lost, as in a failover
local PAUSE_AFTER_FAILURE = 0.1
local LAST_LOOK = 0.5 -- what the call after the deadline may take

--- Returns when the job's end has been announced, at `deadline`, or when the stream cannot be read.
---@param router jobq.Router
---@param partition jobq.Partition
---@param id string
---@param cursor string
---@param deadline number
local function listen_alone(router, partition, id, cursor, deadline)
  while core.now() < deadline do
    local ids
    ids, cursor = read_endings(router, partition, cursor, deadline - core.now())
    if not ids then
      return core.sleep(math.min(PAUSE_AFTER_FAILURE, deadline - core.now()))
    end
    for _, ended in ipairs(ids) do
      if ended == id then
        return
      end
    end
  end
end

---@param job jobq.Record
---@return jobq.Record?
---@return string? message
---@return string? code
local function conclude(job)
  if job.state == "done" then
    return job
  end
  local why = job.state == "dead" and job.error and ": " .. log.printable(job.error) or ""
  return nil, ("the job '%s' is %s%s"):format(log.printable(job.id), job.state, why), job.state
end

---@param self jobq.Queue
---@param given string|integer
---@param timeout number
local function wait(self, given, timeout)
  local deadline, partitions = core.now() + check.value(timeout, TIMEOUT, "the timeout"), self._partitions
  local id, message, code = core.check_id(given)
  if not id then
    return nil, message, code
  end
  local router, copy = partitions.router, nil -- which copy of the id it is, once it has been seen
  local function watch(partition)
    return partition:request("watch", { id, copy })
  end
  while true do
    local reply
    reply, message, code =
      partitions:call(id, watch, "read", copy and math.min(router:deadline(), deadline + LAST_LOOK))
    local late = core.now() >= deadline
    if not reply then
      if late or not copy or code ~= "unavailable" then -- an outage in the middle of the wait does not end it
        return nil, message, code
      end
      runtime.current().sleep(PAUSE_AFTER_FAILURE)
    elseif reply[1] == "ended" then
      return conclude(record.new(reply[2]))
    elseif reply[1] == "not_found" then
      return inspect.not_found(self, "job", id)
    elseif reply[1] == "unkept" then
      return nil,
        ("the job '%s' has no option 'keep', so it leaves nothing to wait for"):format(log.printable(id)),
        "invalid"
    elseif late then
      return nil, ("the job '%s' has not ended within %g s"):format(log.printable(id), timeout), "timeout"
    else
      local await = runtime.in_nginx() and listen or listen_alone
      copy = reply[3]
      await(router, partitions:of(id), id, reply[2], math.min(deadline, core.now() + RECHECK))
    end
  end
end

return { methods = { wait = wait } }
