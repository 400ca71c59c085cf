-- One call of q:promote_all. A promoted job that fails and is delayed again meanwhile is left alone.
-- Returns {jobs promoted, the next cursor or ""}.
local filter = require("store.filter")
local waiting = require("store.waiting")
local wake = require("transitions.wake")

---@param call jobq.script.Call
---@param cursor string "" at first, and then "BEGAN:POSITION"
---@param name string see store/filter.lua
---@param failure string
local function run(call, cursor, name, failure)
  local began, position = cursor:match("^(%d+):(.*)$")
  began = began or call.stamp
  local page, following = waiting.delayed_page(call, position or "")
  local count = 0
  for _, job in ipairs(page) do
    local promoted_at = tonumber(redis.call("HGET", job.key, "jobq:promoted")) or 0
    if promoted_at < began + 0 and filter.matches(job, name, failure) and wake.promote(call, job) then
      count = count + 1
    end
  end
  return { count, following ~= "" and began .. ":" .. following or "" }
end

return { mode = "change", receipt = true, run = run }
