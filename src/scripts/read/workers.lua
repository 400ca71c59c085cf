-- ARGV: schema. Returns, for each live worker, {id, the age of its status, its status in MessagePack}.
local clock = require("lib.clock")
local partition = require("lib.partition")
local script = require("lib.script")

local MAX_WORKERS = 2000

script.open()
local workers = partition.read("ZRANGEBYSCORE", partition.keys.leases, clock.stamp, "+inf", "LIMIT", "0", MAX_WORKERS)
for i, worker in ipairs(workers) do
  local status, at = unpack(redis.pcall("HMGET", partition.keys.lease .. worker, "status", "status_at"))
  workers[i] = { worker, clock.now - (tonumber(at) or clock.now), status or false }
end
return workers
