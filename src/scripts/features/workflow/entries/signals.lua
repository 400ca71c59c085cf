-- Reads signals. The first argument names one of the functions below.
local protocol = require("jobq.protocol.workflow")
local signals = require("features.workflow.signals")
local workflow_keys = require("features.workflow.keys")

local reads = {}

--- Returns {name, time, value} of the earliest signal that a receive can have, or nil.
---@param call jobq.script.Call
---@param began string
---@param deadline string or ""
---@param ... string the names
function reads.first(call, began, deadline, ...)
  local first, first_at = nil, math.huge
  for _, name in ipairs({ ... }) do
    local at, ends = signals.times(call, name)
    local was_stored = at and ends > math.min(began + 0, call.now)
    if at and was_stored and at < first_at and protocol.is_in_time(at, tonumber(deadline), call.now) then
      first = name
      first_at = at
    end
  end
  return first and { first, first_at, redis.call("HGET", workflow_keys.of(call).signal .. first, "value") } or false
end

--- Returns {time, end, value} of one signal, or nil.
---@param call jobq.script.Call
---@param name string
function reads.whole(call, name)
  local at, ends = signals.times(call, name)
  return ends > call.now and { at, ends, redis.call("HGET", workflow_keys.of(call).signal .. name, "value") }
end

--- Returns 1 if a job of this partition waits for a name, and else 0.
---@param call jobq.script.Call
---@param name string
function reads.awaited(call, name)
  return redis.call("EXISTS", workflow_keys.of(call).waiters .. name)
end

---@param call jobq.script.Call
---@param name string
local function run(call, name, ...)
  return reads[name](call, ...)
end

return { mode = "read", run = run }
