-- Messages for other partitions, which may be on other nodes. A message is stored by the call that causes it, and stays
-- until a client has delivered it. It may be delivered many times.
local commands = require("store.commands")
local numbers = require("store.numbers")
local wakeup = require("store.wakeup")
local workflow_keys = require("features.workflow.keys")

local messages = {}

--- Returns a message's id. Its weight is about how many jobs it is about.
---@param kind string
---@param family string
---@param weight number
---@param suffix number sets it apart from others of that kind and family
---@return string
function messages.id(kind, family, weight, suffix)
  return string.format("%s %s %d %d", kind, family, weight, suffix)
end

---@param id string
---@return string kind
---@return string family
---@return number weight
function messages.parse_id(id)
  local kind, family, weight = id:match("^(%l) (%x+) (%d+) ")
  return kind, family, tonumber(weight) or 1
end

---@param call jobq.script.Call
---@param id string
---@param time number
function messages.schedule(call, id, time)
  redis.call("ZADD", workflow_keys.of(call).message_times, numbers.digits(time), id)
end

---@param call jobq.script.Call
---@param id string
---@param addresses string[] each "INDEX COUNT QUEUE"
---@param body table
---@param time? number when it is due, if not now
function messages.post(call, id, addresses, body, time)
  redis.call("HSET", workflow_keys.of(call).messages, id, table.concat(addresses, ",") .. "\n" .. cmsgpack.pack(body))
  messages.schedule(call, id, time or call.now)
  if not time then
    call.has_posted = true
    wakeup.set(call, true)
  end
end

--- Tells whether this call has posted a message that is due now.
---@param call jobq.script.Call
---@return boolean
function messages.has_posted(call)
  return call.has_posted == true
end

---@param call jobq.script.Call
---@param id string
---@return string? addresses with commas between them
---@return string body
function messages.read(call, id)
  return (redis.call("HGET", workflow_keys.of(call).messages, id) or ""):match("^([^\n]*)\n(.*)$")
end

---@param call jobq.script.Call
---@param id string
---@return boolean removed
function messages.remove(call, id)
  local keys = workflow_keys.of(call)
  redis.call("HDEL", keys.messages, id)
  return redis.call("ZREM", keys.message_times, id) == 1
end

---@param call jobq.script.Call
---@return number microseconds until the next message is due
function messages.wait(call)
  return math.max((commands.first_score(workflow_keys.of(call).message_times) or math.huge) - call.now, 0)
end

return messages
