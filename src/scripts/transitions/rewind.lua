-- Follows a clock that has gone back. What was set to end after a time would otherwise last for as much longer.
--
-- Until the clock is there again, the word `rewound` of the settings has a time that it had not reached, and
-- `rewound_by` how far it went back. The field `rewind` of `meta` says how far the delayed jobs have been looked at.
local followups = require("store.followups")
local jobs = require("store.jobs")
local limits = require("store.limits")
local meta = require("store.meta")
local move = require("transitions.move")
local recover = require("transitions.recover")
local waiting = require("store.waiting")
local wakeup = require("store.wakeup")

local rewind = {}

local SLACK = 1000000
local LONGEST_INTERVAL = 5000000 -- A worker runs the upkeep at least this often.

--- A wait that seems to have begun in the future begins again now. The option `at` names a time, and that stays.
---@param call jobq.script.Call
---@param job jobq.script.Job
local function restart_wait(call, job)
  local timed = tonumber(redis.call("HGET", job.key, "jobq:timed"))
  local began = timed or not job.header.at and tonumber(job.stamp)
  if began and began > call.now then
    local state = followups.is_followup(call, job) and "followup" or "delayed"
    jobs.set(call, job, { run_at = call:unique_time() + math.max((job.run_at or 0) - began, 0), timed = call.now })
    move.copies(call, { job }, { from = state, to = state })
  end
end

---@param call jobq.script.Call
---@param position string
local function restart_waits(call, position)
  local page, following = waiting.delayed_page(call, position)
  for _, job in ipairs(page) do
    restart_wait(call, job)
  end
  if following == "" then
    redis.call("HDEL", call.keys.meta, "rewind")
  else
    redis.call("HSET", call.keys.meta, "rewind", following)
    wakeup.due_at(call, call.now)
  end
end

--- Called at each upkeep.
---@param call jobq.script.Call
---@param upkept string|false the time of the upkeep before
---@param position string|false the field `rewind`
function rewind.follow_clock(call, upkept, position)
  local reached, rewound = tonumber(upkept) or 0, call.settings.rewound
  if reached > call.now + SLACK then
    local words = ("rewound=%d rewound_by=%d"):format(reached + LONGEST_INTERVAL, (reached - call.now) / 1000)
    meta.change_settings(call, words)
    recover.shorten_leases(call)
    limits.shorten_throttle(call)
    call:notify("clock_went_back")
    position = ""
  elseif rewound and rewound < call.now then
    meta.change_settings(call, "rewound= rewound_by=")
  end
  if position then
    restart_waits(call, position)
  end
end

return rewind
