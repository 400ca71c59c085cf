-- Enqueues a slice of jobs. src/redis/slice.c writes the call.
--
-- ARGV: schema, token, the receipt's life, and the slice (see lib/enqueue_job.lua).
-- Returns a status letter for each job, or "" if all were queued. A second call with the same token changes nothing,
-- and returns what the first did.
local enqueue_job = require("lib.enqueue_job")
local partition = require("lib.partition")
local script = require("lib.script")

local receipt = partition.keys.receipt .. ARGV[2]

partition.open({ must_exist = true })
script.refuse_if_frozen(receipt)
local requests = enqueue_job.unpack(ARGV[4])
local checked = enqueue_job.check(requests)
local reply = script.take_receipt(receipt, ARGV[3])
if reply then
  return reply
end

local statuses = table.concat(enqueue_job.batch(requests, checked))
script.close()
if not statuses:find("[^" .. require("jobq.protocol.letters").STATUS.queued .. "]") then
  return ""
end
redis.call("SET", receipt, statuses, "KEEPTTL")
return statuses
