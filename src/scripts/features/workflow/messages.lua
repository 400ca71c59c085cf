-- Messages for other partitions, which may be on other nodes. A message is stored by the call that causes it, and stays
-- until a client has delivered it. It may be delivered many times.
local commands = require("store.commands")
local numbers = require("store.numbers")
local wakeup = require("store.wakeup")
local workflow_keys = require("features.workflow.keys")

-- One call acts on messages until their weights reach BUDGET. A message weighs LEAST_WEIGHT, and one more for each job.
local messages = { LONGEST_WAIT = 60e6, BUDGET = 1200, LEAST_WEIGHT = 10 }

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
---@return number suffix
function messages.parse_id(id)
  local kind, family, weight, suffix = id:match("^(%l) (%x+) (%d+) (%d+)")
  return kind, family, tonumber(weight) or 1, tonumber(suffix) or 0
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

--- Makes a message due now, if there is one with that id.
---@param call jobq.script.Call
---@param id string
function messages.hurry(call, id)
  if redis.call("ZADD", workflow_keys.of(call).message_times, "XX", "CH", call.stamp, id) == 1 then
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

--- Makes some of the messages due that a clock has timed which has gone back since.
---@param call jobq.script.Call
function messages.bring_forward(call)
  local key, beyond = workflow_keys.of(call).message_times, numbers.digits(call.now + messages.LONGEST_WAIT)
  for _, id in ipairs(redis.call("ZRANGEBYSCORE", key, "(" .. beyond, "+inf", "LIMIT", "0", "1000")) do
    messages.schedule(call, id, call.now)
  end
end

return messages
