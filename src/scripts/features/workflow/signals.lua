-- A queue's signals. All are on its first partition, so that one call finds the earliest of several, and so that they
-- outlast a change of partitions. A signal that has to reach more jobs than one call can becomes a message too.
local commands = require("store.commands")
local messages = require("features.workflow.messages")
local numbers = require("store.numbers")
local protocol = require("jobq.protocol.workflow")
local receives = require("features.workflow.receives")
local workflow_keys = require("features.workflow.keys")

local signals = {}

--- Returns when a signal was sent and when it ends. One that is still being delivered is kept beyond that.
---@param call jobq.script.Call
---@param name string
---@return number? at
---@return number ends
function signals.times(call, name)
  local at, ends = unpack(commands.checked("HMGET", workflow_keys.of(call).signal .. name, "at", "ends"))
  return tonumber(at), tonumber(ends) or 0
end

---@param call jobq.script.Call
---@param name string
local function start_expiry(call, name)
  local _, ends = signals.times(call, name)
  redis.call("PEXPIRE", workflow_keys.of(call).signal .. name, numbers.digits(math.ceil((ends - call.now) / 1000)))
end

--- Stores a signal, unless there is one of that name, and wakes the jobs that wait for it.
---@param call jobq.script.Call
---@param signal jobq.Signal
---@param ends number
---@return "sent"|"posted"|"duplicate"
function signals.send(call, signal, ends)
  local name, key = signal.name, workflow_keys.of(call).signal .. signal.name
  if select(2, signals.times(call, name)) > call.now then
    return "duplicate"
  end
  call:add_feature("steps")
  call:add_feature("signals")
  redis.call("HSET", key, "value", signal.value, "at", numbers.digits(signal.at), "ends", numbers.digits(ends))
  local addresses = {}
  for index = receives.deliver(call, signal) and 0 or 1, call.partition.count - 1 do
    addresses[#addresses + 1] = call:address(index)
  end
  if not addresses[1] then
    start_expiry(call, name)
    return "sent"
  end
  redis.call("PERSIST", key)
  local weight = 10 + #signal.value / 1000
  messages.post(call, messages.id(protocol.MESSAGE.signal, redis.sha1hex(name), weight, signal.at), addresses, signal)
  return "posted"
end

--- Notes that every partition has had a signal.
---@param call jobq.script.Call
---@param signal jobq.Signal
function signals.delivered(call, signal)
  if signals.times(call, signal.name) == signal.at then
    start_expiry(call, signal.name)
  end
end

--- Sends the signal of q:signal.
---@param call jobq.script.Call
---@param words string[] its name, its value, and its life in milliseconds
---@return "sent"|"posted"|"duplicate"
function signals.send_now(call, words)
  return signals.send(call, { name = words[1], value = words[2], at = call.now }, call.now + words[3] * 1000)
end

return signals
