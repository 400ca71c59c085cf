-- Stores a step, a sleep or an await of a running job. A second call with the same key stores nothing new.
--
-- Returns {"ok"}, or for an await {"ok", the round, a digit for each position: 1 if that child has to be sent}.
-- The other replies are {"stale"}, {"evicted"}, {"steps"} and {"bytes"} for those limits, and {"changed"}.
local awaits = require("features.workflow.awaits")
local checkpoints = require("features.workflow.checkpoints")
local jobs = require("store.jobs")
local lease = require("store.lease")
local lifecycle = require("features.workflow.lifecycle")
local numbers = require("store.numbers")
local protocol = require("jobq.protocol.workflow")

---@param call jobq.script.Call
---@param await jobq.script.Await
---@param request jobq.RememberRequest
---@param queues string
---@return table reply
local function send_children(call, await, request, queues)
  local state = await.state
  local has_other_queues = queues ~= "" and queues ~= redis.call("HGET", await.held.key, "q" .. await.number)
  if state.total ~= request.total or has_other_queues then
    return { "changed" }
  end
  awaits.renew(call, await)
  state.partial = request.partial
  if not ("," .. table.concat(state.targets, ",") .. ","):find("," .. request.target .. ",", 1, true) then
    table.insert(state.targets, request.target)
  end
  awaits.save(call, await)
  local digits = {}
  for i, ending in ipairs((awaits.endings(await, request.positions))) do
    digits[i] = (state.final or state.rest or protocol.has_ended(ending, state.round)) and "0" or "1"
  end
  return { "ok", state.round, table.concat(digits) }
end

--- Returns the limit that one more entry would pass.
---@param held jobq.script.Checkpoints
---@param bytes number
---@return string?
local function find_passed_limit(held, bytes)
  if held.count >= protocol.MAX_STEPS then
    return "steps"
  elseif held.bytes + bytes > protocol.MAX_BYTES then
    return "bytes"
  end
end

---@param call jobq.script.Call
---@param packed string a jobq.RememberRequest in MessagePack
---@param value string a step's value, or an await's list of queues
local function run(call, packed, value)
  local request = cmsgpack.unpack(packed) ---@type jobq.RememberRequest
  if not lease.holds(call, request.id, request.worker, request.claim) then
    return { "stale" }
  end
  call:add_feature("steps")
  local job = jobs.live(call, request.id)
  if not job or job.broken then
    return { "stale" }
  end
  local held = checkpoints.read(call, job.checkpoints)
  if job.checkpoints and not held then
    return { "evicted" }
  end
  local number = checkpoints.find(held, request.key)
  local limit = held and not number and find_passed_limit(held, #request.key + #value)
  if limit then
    return { limit }
  end

  if not held then
    lifecycle.drop_live(call, job.id) -- An earlier copy's details may have been evicted.
    held = checkpoints.create(call, job, request.token)
  end
  if request.kind == protocol.KIND.await then
    local await = number and awaits.read(held, number)
      or awaits.add(held, request.key, { family = request.family, total = request.total, queues = value })
    return send_children(call, await, request, value)
  elseif number then
    checkpoints.grow(held, 0) -- A WAIT after this call needs a write to wait for.
  else
    local stored = request.sleep and numbers.digits(call.now + request.sleep * 1000) or value
    checkpoints.add(held, request.kind, request.key, stored)
  end
  return { "ok" }
end

return { mode = "change", run = run }
