-- Looks for an id on a partition of a queue with groups, where the id does not tell the partition.
-- ARGV: schema, id. Returns the enqueue time of its newest copy, 0 if it has only a marker, or nil.
local partition = require("lib.partition")

require("lib.script").open()
local job = require("lib.records").newest(ARGV[2])
if job then
  return tonumber(job.stamp) or 1
end
return redis.call("EXISTS", partition.keys.marker .. ARGV[2]) == 1 and 0
