-- Takes the messages that are due. Nobody else gets them for a while, and then they are due again.
-- Returns each message's id, addresses and body in turn.
local messages = require("features.workflow.messages")
local workflow_keys = require("features.workflow.keys")

local MAX_MESSAGES, MAX_WEIGHT = "100", 1000
local TAKEN_FOR = 2000000

---@param call jobq.script.Call
local function run(call)
  local key, found, weight = workflow_keys.of(call).message_times, {}, 0
  for _, id in ipairs(redis.call("ZRANGEBYSCORE", key, "-inf", call.stamp, "LIMIT", "0", MAX_MESSAGES)) do
    local addresses, body = messages.read(call, id)
    table.insert(found, id)
    table.insert(found, addresses or "")
    table.insert(found, body or "")
    messages.schedule(call, id, call.now + TAKEN_FOR)
    weight = weight + (select(3, messages.parse_id(id)))
    if weight >= MAX_WEIGHT then
      break
    end
  end
  return found
end

return { mode = "change", run = run }
