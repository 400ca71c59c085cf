-- ARGV: schema. Returns, for each live worker, {id} or {id, job id, job name, the job's age, 1 if it is stuck}.
local clock = require("lib.clock")
local lease = require("lib.lease")
local partition = require("lib.partition")
local script = require("lib.script")

local MAX_WORKERS = 2000

script.open()
local workers = partition.read("ZRANGEBYSCORE", partition.keys.leases, clock.stamp, "+inf", "LIMIT", "0", MAX_WORKERS)
for i, worker in ipairs(workers) do
  local job = lease.read(worker).job
  workers[i] = job and { worker, job.id, job.name, clock.now - job.since, job.stuck and 1 or 0 } or { worker }
end
return workers
