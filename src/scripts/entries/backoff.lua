-- A page of the jobs that wait out a backoff, without their arguments, soonest first. Returns {the id, start time,
-- name, error, time of failure and enqueue time of each job in turn; the next cursor or ""; how many it has seen}.
local jobs = require("store.jobs")
local paging = require("store.paging")

local PAGE = 250

---@param call jobq.script.Call
---@param cursor string "" at first
local function run(call, cursor)
  local range = { sets = { [call.keys.backoff] = jobs.live }, above = call.stamp, up_to = "+inf" }
  local items, following = paging.take(call, paging.sorted(range), cursor, PAGE)
  local page = {}
  for _, item in ipairs(items) do
    local job = item.job()
    local is_delayed = job and not job.broken and (job.run_at or 0) > call.now
    local stored = job and is_delayed and redis.call("HMGET", job.key, "jobq:reason", "jobq:error", "jobq:timed")
    if job and stored and stored[1] == "backoff" then
      table.insert(page, job.id)
      table.insert(page, job.run_at)
      table.insert(page, job.header.name)
      table.insert(page, stored[2] or "")
      table.insert(page, tonumber(stored[3]) or 0)
      table.insert(page, tonumber(job.stamp) or 0)
    end
  end
  return { page, following, #items }
end

return { mode = "read", run = run }
