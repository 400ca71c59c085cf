-- One page of a walk through the delayed jobs, soonest first, and then through the delayed follow-ups.
-- A cursor is "SOURCE SCORE SKIP": the walk goes on at that score, after SKIP members that have it.
local clock = require("lib.clock")
local jobs = require("lib.jobs")
local partition = require("lib.partition")
local keys = partition.keys

local PAGE = 250

---@param cursor string "" at first
---@param visit fun(job: jobq.script.Job): any returns true if it has taken the job out of the delayed ones
---@return string cursor "" at the end
---@return number seen
return function(cursor, visit)
  local source, score, skip = cursor:match("^(%d) (%d+) (%d+)$")
  if (tonumber(score) or 0) <= clock.now then
    score, skip = clock.digits(clock.now + 1), 0
  end
  local is_followup = source == "2"
  local key = is_followup and keys.followups or keys.delayed
  local found = partition.read("ZRANGEBYSCORE", key, score, "+inf", "WITHSCORES", "LIMIT", skip, PAGE)
  for i = 1, #found, 2 do
    local id, time = found[i], clock.digits(found[i + 1] + 0)
    local job = is_followup and jobs.read(id, keys.followup .. id) or not is_followup and jobs.live(id)
    local has_left = job and not job.broken and visit(job)
    score, skip = time, (time == score and skip or 0) + (has_left and 0 or 1)
  end
  if #found == 2 * PAGE then
    return ("%s %s %d"):format(source or "1", score, skip), PAGE
  end
  return not is_followup and redis.call("EXISTS", keys.followups) == 1 and "2 0 0" or "", #found / 2
end
