-- ARGV: shape. Returns, for each live worker, {id} or {id, job id, job name, the job's age, 1 if it is stuck}.
local lease = require("lib.lease")
local q = require("lib.queue")

local MAX_WORKERS = 2000

q.open()
local workers = q.read("ZRANGEBYSCORE", q.keys.leases, q.digits(q.now), "+inf", "LIMIT", "0", MAX_WORKERS)
for i, worker in ipairs(workers) do
  local job = lease.read(worker).job
  workers[i] = job and { worker, job.id, job.name, q.now - job.since, job.stuck and 1 or 0 } or { worker }
end
return workers
