-- For q:wait: asks that the end of a live job be announced on the stream `endings`.
--
-- ARGV: schema, id, and from the second call on the enqueue time of the copy that is waited for.
-- Returns {"ended", record}, {"live", where to read the stream from, that time}, {"unkept"} or {"not_found"}.
local jobs = require("lib.jobs")
local partition = require("lib.partition")
local records = require("lib.records")
local script = require("lib.script")

script.open()
local job, state = records.ended(ARGV[2])
if not (ARGV[3] and job and (tonumber(job.stamp) or 0) >= tonumber(ARGV[3])) then -- Later copies do not matter.
  job, state = records.newest(ARGV[2])
end
if not (job and state) then
  return { "not_found" }
elseif job.state or state == "dead" then
  return { "ended", records.of(job, state) }
elseif job.header.keep <= 0 then
  return { "unkept" }
end
partition.ignore_memory_limit()
jobs.set(job, { watched = "1" })
local last = partition.read("XREVRANGE", partition.keys.endings, "+", "-", "COUNT", "1")[1]
return { "live", last and last[1] or "0-0", ARGV[3] or job.stamp or "0" }
