-- Takes note of the answers to messages that were taken from this outbox.
--
-- ARGV: schema, then each message's id and the answer's letter. Returns 1 if messages are due, and else 0.
local clock = require("lib.clock")
local partition = require("lib.partition")
local protocol = require("jobq.protocol.workflow")
local script = require("lib.script")
local ANSWER, MESSAGE = protocol.ANSWER, protocol.MESSAGE

local MAX_BETWEEN_ASKS = 60000000

--- No child is live, and every message about one has been delivered. So those not heard of are lost.
---@param family string
---@param ask {round: number, parent: string}
local function stop_waiting(family, ask)
  local awaits = require("lib.workflow.awaits")
  local await = awaits.of_family(family)
  if await then
    awaits.give_up(await, "lost")
  end
  require("lib.workflow.unblock")(ask.parent, family:sub(1, protocol.TOKEN_DIGITS))
end

script.open()
if not partition.workflow_keys then
  return 0
end
local outbox = require("lib.workflow.outbox")
require("lib.key_types")()
partition.ignore_memory_limit()
for i = 2, #ARGV, 2 do
  local id, answer = ARGV[i], ARGV[i + 1]
  local kind, family = outbox.parse_id(id)
  local body = kind == MESSAGE.ask and select(2, outbox.read(id))
  local ask = body and cmsgpack.unpack(body)
  if answer == ANSWER.again then
    redis.call("ZADD", partition.workflow_keys.outbox, "XX", clock.stamp, id)
  elseif ask and answer == ANSWER.busy then
    outbox.schedule(id, clock.now + math.min(math.max(clock.now - ask.since, 1000000), MAX_BETWEEN_ASKS))
  elseif answer == ANSWER.handled and outbox.remove(id) then
    if ask then
      stop_waiting(family, ask)
    elseif kind == MESSAGE.ended then
      require("lib.workflow.family").delivered(family)
    end
  end
end
script.close()
return outbox.wait() == 0 and 1 or 0
