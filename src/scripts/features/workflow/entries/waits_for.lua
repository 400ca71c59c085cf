-- Reads what blocked jobs wait for, to find circles. The first argument names one of the functions below.
local awaits = require("features.workflow.awaits")
local blocked = require("store.blocked")
local checkpoints = require("features.workflow.checkpoints")
local jobs = require("store.jobs")
local protocol = require("jobq.protocol.workflow")
local workflow_keys = require("features.workflow.keys")

local PAGE = "300"

local reads = {}

--- Returns {its enqueue time, the family that it waits for, the addresses of that}, or nil if it is not blocked.
---@param call jobq.script.Call
---@param id string
function reads.parent(call, id)
  local job = blocked.has(call, id) and jobs.live(call, id)
  local held = job and checkpoints.read(call, job.checkpoints)
  local await = held and awaits.pending(held)
  return job and await and { tonumber(job.stamp) or 0, await.state.family, await.state.targets } or false
end

--- Returns {the blocked jobs that some live children are, or are behind; the next cursor or "0"}.
---@param call jobq.script.Call
---@param family string
---@param cursor string
function reads.children(call, family, cursor)
  if blocked.count(call) == 0 then
    return { {}, "0" }
  end
  local page, found = redis.call("HSCAN", workflow_keys.of(call).children .. family, cursor, "COUNT", PAGE), {}
  for i = 1, #page[2], 2 do
    local id = protocol.child_id(family, page[2][i] + 0)
    local job = call.hooks.waits_behind and jobs.live(call, id)
    local awaited = blocked.has(call, id) and id or job and call:ask("waits_behind", job)
    if awaited and blocked.has(call, awaited) then
      found[#found + 1] = awaited
    end
  end
  return { found, page[1] }
end

---@param call jobq.script.Call
---@param name string
local function run(call, name, ...)
  return reads[name](call, ...)
end

return { mode = "read", run = run }
