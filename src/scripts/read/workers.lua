-- ARGV: schema. Returns, for each live worker, {id, the age of its status, its status in MessagePack}. A worker of the
-- first release has no status, and perhaps a slow job as a fourth item: {id, name, age, 1 if it is stuck}.
local clock = require("lib.clock")
local lease = require("lib.lease")
local partition = require("lib.partition")
local script = require("lib.script")

local MAX_WORKERS = 2000

script.open()
local workers = partition.read("ZRANGEBYSCORE", partition.keys.leases, clock.stamp, "+inf", "LIMIT", "0", MAX_WORKERS)
for i, worker in ipairs(workers) do
  local status, at = unpack(redis.pcall("HMGET", partition.keys.lease .. worker, "status", "status_at"))
  local job = not status and lease.read(worker).job
  job = job and { job.id, job.name, clock.now - job.since, job.stuck and 1 or 0 }
  workers[i] = { worker, clock.now - (tonumber(at) or clock.now), status or false, job or false }
end
return workers
