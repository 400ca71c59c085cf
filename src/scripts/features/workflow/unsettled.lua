-- What still goes on of a family's children that have ended: a cancelled one's run, or an unwinding. The parent hears
-- of their ends at once, and only its undos wait for this. The hash unsettled:FAMILY has the parent's address under a
-- name for each.
local messages = require("features.workflow.messages")
local protocol = require("jobq.protocol.workflow")
local workflow_keys = require("features.workflow.keys")

local unsettled = {}

local ANSWER = protocol.ANSWER

--- Does nothing unless the job is a child.
---@param call jobq.script.Call
---@param id string
---@param name string
function unsettled.add(call, id, name)
  local keys, family = workflow_keys.of(call), protocol.parse_child_id(id)
  local parent = family and redis.call("HGET", keys.family .. family, "parent")
  if parent then
    redis.call("HSET", keys.unsettled .. family, name, parent)
  end
end

---@param call jobq.script.Call
---@param id string
---@param name string
function unsettled.remove(call, id, name)
  local family = protocol.parse_child_id(id)
  local key = family and workflow_keys.of(call).unsettled .. family
  local parent = key and redis.call("HGET", key, name)
  if family and parent then
    redis.call("HDEL", key, name)
    if redis.call("EXISTS", key) == 0 then
      messages.post(call, messages.id(protocol.MESSAGE.hurry, family, 10, call:unique_time()), { parent }, {})
    end
  end
end

--- Answers whether anything of a family goes on here.
---@param call jobq.script.Call
---@param family string
---@return string answer
function unsettled.answer(call, family)
  local keys = workflow_keys.of(call)
  if redis.call("EXISTS", keys.children .. family) == 1 then -- Those of a closed family are being cancelled.
    return redis.call("HEXISTS", keys.family .. family, "closed") == 1 and ANSWER.again or ANSWER.busy
  end
  return redis.call("EXISTS", keys.unsettled .. family) == 1 and ANSWER.busy or ANSWER.handled
end

return unsettled
