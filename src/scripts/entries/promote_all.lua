-- One call of q:promote_all. A promoted job that fails and is delayed again meanwhile is left alone.
-- Returns {jobs promoted, the next cursor or "", jobs skipped as asleep, jobs skipped as not in backoff}.
local filter = require("store.filter")
local waiting = require("store.waiting")
local wake = require("transitions.wake")

---@param call jobq.script.Call
---@param cursor string "" at first, and then "BEGAN:POSITION"
---@param name string see store/filter.lua
---@param failure string a job that has this error and waits for another reason than its backoff is skipped
---@param ends_sleeps? string any word, for a test that skips time
local function run(call, cursor, name, failure, ends_sleeps)
  local began, position = cursor:match("^(%d+):(.*)$")
  began = began or call.stamp
  local page, following = waiting.delayed_page(call, position or "")
  local count, asleep, not_in_backoff = 0, 0, 0
  for _, job in ipairs(page) do
    local promoted_at, reason = unpack(redis.call("HMGET", job.key, "jobq:promoted", "jobq:reason"))
    promoted_at = tonumber(promoted_at) or 0
    local is_promoted = promoted_at >= began + 0 and promoted_at <= call.now
    if not is_promoted and filter.matches(job, name, failure) then
      if reason == "sleep" and not ends_sleeps then
        asleep = asleep + 1
      elseif failure ~= "" and reason ~= "backoff" then
        not_in_backoff = not_in_backoff + 1
      elseif wake.promote(call, job) then
        count = count + 1
      end
    end
  end
  return { count, following ~= "" and began .. ":" .. following or "", asleep, not_in_backoff }
end

return { mode = "change", receipt = true, run = run }
