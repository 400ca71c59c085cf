-- Enqueues a slice of jobs. src/redis/slice.c writes the call.
--
-- ARGV: schema, token, the receipt's life, and the slice (see lib/enqueue_job.lua).
-- Returns a status letter for each job, or "" if all were queued. A second call with the same token changes nothing,
-- and returns what the first did.
local clock = require("lib.clock")
local enqueue_job = require("lib.enqueue_job")
local partition = require("lib.partition")
local script = require("lib.script")

local receipt, life = partition.keys.receipt .. ARGV[2], ARGV[3]

partition.open({ must_exist = true })
if (partition.settings.frozen or 0) * 1000 > clock.now and redis.call("EXISTS", receipt) == 0 then
  error("TRYAGAIN the queue's partitions are being changed", 0)
end

local requests = enqueue_job.unpack(ARGV[4])
local checked = enqueue_job.check(requests)

-- This is the first write, and one that needs memory, so a full Redis refuses the script here.
local is_first = redis.pcall("SET", receipt, "", "NX", "PX", life)
if not is_first or is_first.err then
  -- A WAIT after this script needs a write to wait for, which is why the receipt's life is set again.
  return redis.call("PEXPIRE", receipt, life) == 1 and redis.call("GET", receipt) or is_first
end
script.index_old_claims()

local statuses = table.concat(enqueue_job.batch(requests, checked))
script.close()
if not statuses:find("[^" .. require("jobq.storage.protocol").STATUS.queued .. "]") then
  return ""
end
redis.call("SET", receipt, statuses, "KEEPTTL")
return statuses
