-- A page of the jobs that wait out a backoff, without their arguments, soonest first.
-- Returns {the id, start time, name and error of each job in turn; the next cursor or ""; how many it looked at}.
local waiting = require("store.waiting")

---@param call jobq.script.Call
---@param cursor string "" at first
local function run(call, cursor)
  local delayed, following, seen = waiting.delayed_page(call, cursor)
  local page = {}
  for _, job in ipairs(delayed) do
    local stored = job.failures > 0 and redis.call("HMGET", job.key, "jobq:reason", "jobq:error")
    if stored and stored[1] == "backoff" then
      table.insert(page, job.id)
      table.insert(page, job.run_at or 0)
      table.insert(page, job.header.name)
      table.insert(page, stored[2] or "")
    end
  end
  return { page, following, seen }
end

return { mode = "read", run = run }
