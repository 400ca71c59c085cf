-- Takes the messages that are due. Nobody else gets them for a while, and then they are due again.
--
-- ARGV: schema. Returns each message's id, addresses and body in turn.
local clock = require("lib.clock")
local partition = require("lib.partition")

local MAX_MESSAGES, MAX_WEIGHT = "100", 1000
local TAKEN_FOR = 2000000

partition.open()
if not partition.workflow_keys then
  return {}
end
local outbox = require("lib.workflow.outbox")
local due = redis.call("ZRANGEBYSCORE", partition.workflow_keys.outbox, "-inf", clock.stamp, "LIMIT", "0", MAX_MESSAGES)
local found, weight = {}, 0
for _, id in ipairs(due) do
  if weight == 0 then
    partition.ignore_memory_limit()
  end
  local addresses, body = outbox.read(id)
  found[#found + 1], found[#found + 2], found[#found + 3] = id, addresses or "", body or ""
  outbox.schedule(id, clock.now + TAKEN_FOR)
  weight = weight + select(3, outbox.parse_id(id))
  if weight >= MAX_WEIGHT then
    break
  end
end
return found
