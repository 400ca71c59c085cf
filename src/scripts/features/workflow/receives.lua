-- The waiting side of signals. A job has one receive that waits at a time. Its token is then in the sorted set
-- waiters:NAME of each of its names, and while it is blocked in `timeouts` too.
--
-- A worker registers a receive before it looks for the signals, so a signal is either found then or delivered later.
-- Only a worker settles on a timeout, after another look, because a signal may still be on its way.
local checkpoints = require("features.workflow.checkpoints")
local numbers = require("store.numbers")
local protocol = require("jobq.protocol.workflow")
local resume = require("features.workflow.resume")
local upkeep = require("transitions.upkeep")
local wakeup = require("store.wakeup")
local workflow_keys = require("features.workflow.keys")

local receives = {}

local MARK = protocol.MARK
local STEP = 100 -- One call wakes at most this many jobs.
local BYTES_PER_JOB = 10000 -- Copying so much of a value takes as long as waking a job.

---@param held jobq.script.Checkpoints
---@param number string
---@return jobq.Receive
function receives.read(held, number)
  return (cmsgpack.unpack(redis.call("HGET", held.key, "v" .. number)))
end

---@param held jobq.script.Checkpoints
---@param number string
---@param state jobq.Receive
local function save(held, number, state)
  redis.call("HSET", held.key, "v" .. number, cmsgpack.pack(state))
end

--- After the clock has gone back, a wait that seems to have begun in the future begins again.
---@param call jobq.script.Call
---@param held jobq.script.Checkpoints
---@param state jobq.Receive that of its `receiving`
---@return boolean has_begun_again
local function restart_wait(call, held, state)
  if not (state.deadline and state.began > call.now) then
    return false
  end
  state.deadline = call.now + state.deadline - state.began
  state.began = call.now
  save(held, held.receiving --[[@as string]], state)
  return true
end

--- Stops a job's waiting for signals, if it does.
---@param call jobq.script.Call
---@param held jobq.script.Checkpoints
---@param state? jobq.Receive that of its `receiving`, if the caller has it
function receives.close(call, held, state)
  if not held.receiving then
    return
  end
  local keys = workflow_keys.of(call)
  for _, name in ipairs((state or receives.read(held, held.receiving)).names) do
    redis.call("ZREM", keys.waiters .. name, held.token)
  end
  redis.call("ZREM", keys.timeouts, held.token)
  redis.call("HDEL", held.key, "receiving")
  held.receiving = nil
end

--- Keeps a signal, unless an earlier one has been heard. The caller saves the state.
---@param held jobq.script.Checkpoints
---@param state jobq.Receive
---@param signal jobq.Signal
local function hear(held, state, signal)
  if not (state.heard and state.heard.at <= signal.at) then
    checkpoints.grow(held, #signal.value - (state.heard and #state.heard.value or 0))
    state.heard = signal
  end
end

--- Makes what has been heard the answer, or else the timeout.
---@param call jobq.script.Call
---@param held jobq.script.Checkpoints
---@param number string
---@param state jobq.Receive
local function settle(call, held, number, state)
  if held.receiving == number then
    receives.close(call, held, state)
  end
  state.final = true
  checkpoints.restamp(held, number, protocol.stamp(state.heard and MARK.done or MARK.timeout, call.now))
end

--- Registers a running job's receive, or gives it its answer.
---@param call jobq.script.Call
---@param held jobq.script.Checkpoints
---@param number string? of its entry, if it has one
---@param request jobq.RememberRequest
---@param value string of the signal that the worker has found
---@return jobq.Receive
function receives.remember(call, held, number, request, value)
  call:add_feature("signals")
  local state = number and receives.read(held, number)
    or { began = call.now, deadline = request.timeout and call.now + request.timeout * 1000 }
  number = number or checkpoints.add(held, request.kind, request.key, "", protocol.stamp(MARK.waiting, 0))
  if request.settles and not state.final then
    if request.found then
      hear(held, state, { name = request.found.name, at = request.found.at, value = value })
    end
    settle(call, held, number, state)
  elseif not state.final then
    receives.close(call, held)
    state.names = request.names
    for _, name in ipairs(state.names) do
      redis.call("ZADD", workflow_keys.of(call).waiters .. name, numbers.digits(state.began), held.token)
    end
    redis.call("HSET", held.key, "receiving", number)
  end
  save(held, number, state)
  return state
end

--- Tells whether a job whose run has ended at a receive has to wait, and if so starts its timer.
---@param call jobq.script.Call
---@param held jobq.script.Checkpoints
---@param number string
---@return boolean
function receives.suspend(call, held, number)
  local state = receives.read(held, number)
  if held.receiving ~= number or state.heard or (state.deadline or math.huge) <= call.now then
    return false
  elseif state.deadline then
    restart_wait(call, held, state)
    redis.call("ZADD", workflow_keys.of(call).timeouts, numbers.digits(state.deadline), held.token)
    wakeup.due_at(call, state.deadline)
  end
  return true
end

--- Gives a signal to some of the jobs that wait for it here.
---@param call jobq.script.Call
---@param signal jobq.Signal
---@return boolean has_more
---@return number work as a number of jobs
function receives.deliver(call, signal)
  local key, weight = workflow_keys.of(call).waiters .. signal.name, 1 + #signal.value / BYTES_PER_JOB
  local tokens = redis.call("ZRANGE", key, "0", math.ceil(STEP / weight) - 1)
  for _, token in ipairs(tokens) do
    redis.call("ZREM", key, token)
    local held = checkpoints.read(call, token)
    local number = held and held.receiving
    local state = held and number and receives.read(held, number)
    if held and number and state and protocol.is_in_time(signal.at, state.deadline, call.now) then
      hear(held, state, signal)
      if not state.names[2] then -- Of several names, an earlier one may still be on its way.
        settle(call, held, number, state)
      end
      save(held, number, state)
      resume.job(call, held.id, token)
    end
  end
  return redis.call("EXISTS", key) == 1, #tokens * weight
end

--- Lets jobs go on whose timeouts have come, or are to be skipped.
---@param call jobq.script.Call
---@param tokens string[]
function receives.time_out(call, tokens)
  for _, token in ipairs(tokens) do
    redis.call("ZREM", workflow_keys.of(call).timeouts, token)
    local held = checkpoints.read(call, token)
    local state = held and held.receiving and receives.read(held, held.receiving)
    if held and state then
      state.deadline = math.min(state.deadline or call.now, call.now)
      save(held, held.receiving, state)
      resume.job(call, held.id, token)
    end
  end
end

--- Goes through the blocked jobs after the clock has gone back. The field `retime` of `meta` says how many of the
--- latest timeouts have been looked at.
---@param call jobq.script.Call
---@param seen number
local function restart_waits(call, seen)
  local key = workflow_keys.of(call).timeouts
  local tokens = redis.call("ZREVRANGE", key, seen, seen + STEP - 1)
  for _, token in ipairs(tokens) do
    local held = checkpoints.read(call, token)
    local state = held and held.receiving and receives.read(held, held.receiving)
    if held and state and restart_wait(call, held, state) then
      redis.call("ZADD", key, numbers.digits(state.deadline), token)
    else
      seen = seen + 1
    end
  end
  if tokens[1] then
    redis.call("HSET", call.keys.meta, "retime", seen)
    wakeup.due_at(call, call.now)
  else
    redis.call("HDEL", call.keys.meta, "retime")
  end
end

---@param call jobq.script.Call
function receives.follow_clock(call)
  redis.call("HSET", call.keys.meta, "retime", "0")
end

---@param call jobq.script.Call
function receives.upkeep(call)
  local seen = tonumber(redis.call("HGET", call.keys.meta, "retime"))
  if seen then
    restart_waits(call, seen)
  end
  upkeep.run_due(call, workflow_keys.of(call).timeouts, STEP, receives.time_out)
end

return receives
