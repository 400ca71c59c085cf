-- ARGV: shape, id, worker, claim number, value. Returns 1, or 0 if the job is no longer that claim's.
local jobs = require("lib.jobs")
local lease = require("lib.lease")
local q = require("lib.queue")

q.open()
local id = ARGV[2]
local held = q.read("HGET", q.keys.running, id) == lease.holder(ARGV[3], ARGV[4])
local job = held and q.read("SISMEMBER", q.keys.cancelling, id) == 0 and jobs.live(id)
if not job then
  return 0
end
q.ignore_memory_limit()
jobs.set(job, { progress = ARGV[5] })
return 1
