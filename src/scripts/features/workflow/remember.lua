-- Stores a checkpoint of a running job. A second call with the same key stores nothing new.
--
-- Its reply is {"ok"}, or for an await {"ok", the round, a digit for each position: 1 if that child has to be sent}.
-- For a receive it is {"ok", its state in MessagePack, the time}.
-- The other replies are {"stale"}, {"evicted"}, {"steps"} and {"bytes"} for those limits, {"changed"}, and {"full"}.
local awaits = require("features.workflow.awaits")
local checkpoints = require("features.workflow.checkpoints")
local jobs = require("store.jobs")
local lease = require("store.lease")
local lifecycle = require("features.workflow.lifecycle")
local numbers = require("store.numbers")
local protocol = require("jobq.protocol.workflow")
local receives = require("features.workflow.receives")
local unwinding = require("features.workflow.unwinding")
local workflow_keys = require("features.workflow.keys")

local remember = {}

local KIND = protocol.KIND
local MAX_OVERDRAFTS = 200
local OVERDRAFT_LIFE = 60000 -- A tree that has not ended after so many milliseconds makes room for another.

--- A full Redis lets only a few trees of children begin on a partition, so that it passes its limit by no more. Tells
--- whether a job's tree may be among them.
---@param call jobq.script.Call
---@param id string
---@return boolean
local function may_overdraw(call, id)
  local key = workflow_keys.of(call).overdrafts
  local old = redis.call("ZCOUNT", key, "-inf", numbers.digits(call.now - OVERDRAFT_LIFE * 1000))
  if old > 0 then
    redis.call("ZREMRANGEBYRANK", key, "0", old - 1)
  end
  if redis.call("ZCOUNT", key, "-inf", numbers.digits(call.now + 1e6)) >= MAX_OVERDRAFTS then
    return false
  end
  redis.call("ZADD", key, call.stamp, id)
  redis.call("PEXPIRE", key, OVERDRAFT_LIFE)
  return true
end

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
  awaits.add_target(state, request.target)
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

--- Stores when a sleep ends. An earlier run may have stored it and died, and the clock may have gone back since. So
--- the sleep ends within its length from now.
---@param call jobq.script.Call
---@param job jobq.script.Job
---@param held jobq.script.Checkpoints
---@param number string? of the entry, if it is there already
---@param request jobq.RememberRequest
local function time_sleep(call, job, held, number, request)
  local ends = call.now + request.sleep * 1000
  local stamp = protocol.stamp(protocol.MARK.done, ends)
  if not number then
    checkpoints.add(held, request.kind, request.key, numbers.digits(ends), stamp)
  elseif ends < (tonumber(redis.call("HGET", held.key, "v" .. number)) or 0) then
    redis.call("HSET", held.key, "v" .. number, numbers.digits(ends))
    checkpoints.restamp(held, number, stamp)
  end
  jobs.set(call, job, { timed = call.now })
end

---@param call jobq.script.Call
---@param job jobq.script.Job
---@param held jobq.script.Checkpoints
---@param number string? of the entry, if it is there already
---@param request jobq.RememberRequest
---@param value string
---@return table reply
local function store(call, job, held, number, request, value)
  local kind, key = request.kind, request.key
  if kind == KIND.await then
    local given = { family = request.family, total = request.total, queues = value, shape = request.shape }
    return send_children(call, number and awaits.read(held, number) or awaits.add(held, key, given), request, value)
  elseif kind == KIND.receive then
    return { "ok", cmsgpack.pack(receives.remember(call, held, number, request, value)), call.now }
  elseif kind == KIND.sleep then
    time_sleep(call, job, held, number, request)
  elseif number then
    checkpoints.grow(held, 0) -- A WAIT after this call needs a write to wait for.
  elseif kind == KIND.undo then
    unwinding.register(call, held, request, value)
  else
    checkpoints.add(held, kind, key, value, protocol.stamp(protocol.MARK.done, call.now))
  end
  return { "ok" }
end

---@param call jobq.script.Call
---@param packed string a jobq.RememberRequest in MessagePack
---@param value string a step's or a signal's value, an undo, or an await's list of queues
function remember.run(call, packed, value)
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
  elseif request.overdraws and not number and not may_overdraw(call, job.id) then
    return { "full" }
  end

  -- Progress is no failure, so `attempts` bounds the failures in a row.
  if not number and job.failures > 0 then
    jobs.set(call, job, { failures = false, step_failures = false, failed_step = false })
  end
  if job.step and select(2, protocol.parse_step_name(job.step)) == request.key then
    jobs.set(call, job, { step = false })
  end
  if not held then
    lifecycle.drop_live(call, job.id) -- An earlier copy's details may have been evicted.
    held = checkpoints.create(call, job, request.token)
  end
  return store(call, job, held, number, request, value)
end

return remember
