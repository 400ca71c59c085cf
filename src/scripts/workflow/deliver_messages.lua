-- Acts on messages from outboxes. Each may come any number of times.
--
-- ARGV: schema, then each message's id and body. Returns {an answer's letter for each, 1 if this partition has
-- messages that are due}.
local clock = require("lib.clock")
local partition = require("lib.partition")
local protocol = require("jobq.protocol.workflow")
local script = require("lib.script")
local ANSWER, MESSAGE = protocol.ANSWER, protocol.MESSAGE

-- If the queue has been destroyed or has other partitions by now, whoever the messages are for is gone.
local is_open, problem = pcall(script.open, { must_exist = true })
local keys = partition.workflow_keys or require("jobq.protocol.workflow_keys")(KEYS[1])
for i = 2, is_open and 0 or #ARGV, 2 do
  local name = ARGV[i]:match(" (%x+) ")
  local memory = keys.memory .. name:sub(1, protocol.TOKEN_DIGITS)
  if redis.call("EXISTS", keys.children .. name) == 1 or redis.call("PTTL", memory) == -1 then
    error(problem, 0)
  end
end
if not (is_open and partition.workflow_keys) then
  return { ANSWER.handled:rep((#ARGV - 1) / 2), 0 }
end

local family = require("lib.workflow.family")
local outbox = require("lib.workflow.outbox")

local SAMPLE = 60
local JOB_WEIGHT = 20 -- Ending a job takes about as long as hearing of this many.
local budget = 1200

---@param name string
---@param body string
---@return string answer
local function hear(name, body)
  local awaits = require("lib.workflow.awaits")
  local await = awaits.of_family(name)
  if await then
    local was_over = protocol.is_over(await.state)
    awaits.hear(await, unpack((cmsgpack.unpack(body))))
    if await.state.sealed and not was_over and protocol.is_over(await.state) then
      require("lib.workflow.unblock")(await.memory.id, await.memory.token)
    end
  end
  return ANSWER.handled
end

---@param name string
---@return string answer
local function cancel(name)
  family.close(name)
  for _, id in ipairs(family.sample(name, SAMPLE)) do
    if require("lib.cancel")(id) == 0 then
      family.note_end(id, "lost")
    end
    budget = budget - JOB_WEIGHT
  end
  family.commit()
  return redis.call("EXISTS", keys.children .. name) == 1 and ANSWER.again or ANSWER.handled
end

--- Ends children that are lost or expired, since this queue may have no worker. One that can still run is reason enough
--- for the parent to wait.
---@param name string
---@return string answer
local function ask(name)
  local jobs, running = require("lib.jobs"), require("lib.running")
  local ids, answer = family.sample(name, SAMPLE), ANSWER.again
  for _, id in ipairs(ids) do
    local job, is_running = jobs.own(jobs.live(id)), running.holder(id)
    if not job and not is_running then
      require("lib.workflow.unblock")(id, redis.call("HGET", keys.remembering, id))
      require("lib.workflow").lose(id) -- A worker that meets its id counts it as lost.
    elseif
      job
      and not is_running
      and (tonumber(redis.call("ZSCORE", partition.keys.expiring, id)) or math.huge) <= clock.now
    then
      require("lib.waiting").remove(job)
      require("lib.finish").waiting({ id }, "expired")
    else
      answer = ANSWER.busy
      break
    end
    budget = budget - JOB_WEIGHT
  end
  return ids[1] and answer or family.is_busy(name) and ANSWER.busy or ANSWER.handled
end

require("lib.key_types")()
partition.ignore_memory_limit()
redis.call("HSET", KEYS[1], "features", partition.features) -- A WAIT after this script needs a write to wait for.
local answers, actions = {}, { [MESSAGE.ended] = hear, [MESSAGE.cancel] = cancel, [MESSAGE.ask] = ask }
for i = 2, #ARGV, 2 do
  local kind, name, weight = outbox.parse_id(ARGV[i])
  answers[i / 2] = budget > 0 and actions[kind](name, ARGV[i + 1]) or ANSWER.again
  budget = budget - weight
end
script.close()
return { table.concat(answers), outbox.wait() == 0 and 1 or 0 }
