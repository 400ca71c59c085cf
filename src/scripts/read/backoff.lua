-- A page of the delayed jobs whose last run failed, without their arguments, soonest first.
--
-- ARGV: schema, cursor ("" at first).
-- Returns {the id, start time, name and error of each job in turn; the next cursor or ""; how many it looked at}.
local page = {}

require("lib.partition").open()
local cursor, seen = require("lib.delayed_page")(ARGV[2], function(job)
  local failure, at = job.failures > 0 and redis.call("HGET", job.key, "jobq:error"), #page
  if failure then
    page[at + 1], page[at + 2], page[at + 3], page[at + 4] = job.id, job.run_at or 0, job.header.name, failure
  end
end)
return { page, cursor, seen }
