-- ARGV: schema, id, worker, claim number, value. Returns 1, or 0 if the job is no longer that claim's.
local jobs = require("lib.jobs")
local lease = require("lib.lease")
local partition = require("lib.partition")
local running = require("lib.running")
local script = require("lib.script")

script.open()
local id = ARGV[2]
local held = running.holder(id) == lease.holder(ARGV[3], ARGV[4] + 0)
local job = held and not running.is_cancelled(id) and jobs.live(id)
if not job then
  return 0
end
partition.ignore_memory_limit()
jobs.set(job, { progress = ARGV[5] })
return 1
