-- ARGV: schema. Returns {name, id} for each name whose example is still waiting for a handler.
local jobs = require("lib.jobs")
local partition = require("lib.partition")
local running = require("lib.running")
local unhandled = require("lib.unhandled")

require("lib.script").open()
local examples, found = partition.read("HGETALL", partition.keys.unhandled), {}
for i = 1, #examples, 2 do
  local job = jobs.live(examples[i + 1])
  if job and not job.broken and unhandled.since(job) and not running.holder(job.id) then
    found[#found + 1] = { examples[i], job.id }
  end
end
return found
