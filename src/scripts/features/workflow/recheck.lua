-- Has every blocked parent checked for waiting in a circle again, a page at each upkeep. That is for circles which no
-- await has closed, so it runs after an upgrade, and when `ordered` is switched on.
-- The field `recheck` of `meta` has the place that was reached.
local awaits = require("features.workflow.awaits")
local blocked = require("store.blocked")
local checkpoints = require("features.workflow.checkpoints")
local jobs = require("store.jobs")
local paging = require("store.paging")
local wakeup = require("store.wakeup")

local recheck = {}

local STEP = 100

---@param call jobq.script.Call
function recheck.begin(call)
  if blocked.count(call) > 0 then
    redis.call("HSET", call.keys.meta, "recheck", "")
  end
end

---@param call jobq.script.Call
function recheck.advance(call)
  local position = redis.call("HGET", call.keys.meta, "recheck")
  if not position then
    return
  end
  local source = paging.sorted({ sets = { [call.keys.blocked] = jobs.live }, up_to = "+inf" })
  local items, following = paging.take(call, source, position, STEP)
  for _, item in ipairs(items) do
    local job = item.job()
    local held = job and checkpoints.read(call, job.checkpoints)
    local await = held and awaits.pending(held)
    if job and await then
      awaits.watch_for_circle(call, await.state, job)
      awaits.save(call, await)
    end
  end
  if following == "" then
    redis.call("HDEL", call.keys.meta, "recheck")
  else
    redis.call("HSET", call.keys.meta, "recheck", following)
    wakeup.due_at(call, call.now)
  end
end

return recheck
