-- ARGV: schema, ids. Returns {the bytes of its details, its name} for each id's live copy.
local jobs = require("lib.jobs")
local size_of = require("lib.size_of")

require("lib.partition").open()
local found = {}
for i = 2, #ARGV do
  local job = jobs.live(ARGV[i])
  found[i - 1] = job and not job.broken and { (size_of(job.key)), job.header.name } or { 0, "" }
end
return found
