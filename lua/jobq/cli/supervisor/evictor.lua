-- A short-lived child that ends the leases of a worker which the supervisor saw die, so that its jobs run again at
-- once. It does not load the app. If it fails, the leases run out by themselves.
local core = require("jobq.core")
local exit = require("jobq.cli.exit")
local process = require("jobq.process")
local supervised = require("jobq.worker.supervised")

local evictor = {}

local LEASE = "JOBQ_EVICTED_LEASE" -- It holds a password, which other users could read on a command line.
local TIME_LIMIT = 5

--- Runs in the supervisor.
---@param children jobq.Children
---@param worker jobq.ChildProcess
function evictor.start(children, worker)
  worker.lease.was_stuck = worker.is_stuck
  local hex = core.pack(worker.lease, "lease"):gsub(".", function(byte)
    return ("%02x"):format(byte:byte())
  end)
  process.setenv(LEASE, hex)
  local child = children:spawn("evictor", TIME_LIMIT, "Redis did not answer in time")
  process.setenv(LEASE, nil)
  if child then
    child.slot = worker.slot
  end
end

---@return boolean
function evictor.is_this_process()
  return os.getenv(LEASE) ~= nil
end

---@param tell fun(message: table) sends to the supervisor
---@param log fun(level: string, message: string)
---@return integer status
function evictor.run(tell, log)
  local lease = core.unpack((assert(os.getenv(LEASE)):gsub("..", function(pair)
    return string.char(tonumber(pair, 16))
  end)))
  local recovered, had_jobs, problem = supervised.evict(lease)
  if had_jobs then
    tell({ kind = "had_jobs" })
  end
  if recovered > 0 then
    log("warn", ("recovered %d job%s of worker %s"):format(recovered, recovered == 1 and "" or "s", lease.worker))
  end
  if problem then
    log("warn", ("the jobs of worker %s wait for its lease to end: %s"):format(lease.worker, problem))
  end
  return problem and exit.FAILURE or exit.OK
end

return evictor
