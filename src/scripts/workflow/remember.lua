-- Stores a step, a sleep or an await of a running job. A second call with the same key stores nothing new.
--
-- ARGV: schema, a jobq.RememberRequest in MessagePack, and a step's value or an await's list of queues.
-- Returns {"ok"}, or for an await {"ok", the round, a digit for each position: 1 if that child has to be sent}.
-- The other replies are {"stale"}, {"evicted"}, {"steps"} and {"bytes"} for those limits, and {"changed"}.
local clock = require("lib.clock")
local jobs = require("lib.jobs")
local lease = require("lib.lease")
local partition = require("lib.partition")
local protocol = require("jobq.protocol.workflow")
local running = require("lib.running")

local request, value = cmsgpack.unpack(ARGV[2]), ARGV[3] ---@type jobq.RememberRequest, string

require("lib.script").open()
local is_held = running.holder(request.id) == lease.holder(request.worker, request.claim)
local job = is_held and not running.is_cancelled(request.id) and jobs.live(request.id)
if not job or job.broken then
  return { "stale" }
end
partition.ignore_memory_limit()
require("lib.features").need("steps")
local memory = require("lib.workflow.memory")
local held = memory.read(job.memory)
if job.memory and not held then
  return { "evicted" }
end
local number = memory.find(held, request.key)
if held and not number and held.count >= protocol.MAX_STEPS then
  return { "steps" }
elseif held and not number and held.bytes + #request.key + #value > protocol.MAX_BYTES then
  return { "bytes" }
end

partition.ignore_memory_limit()
if not held then
  require("lib.workflow").drop_live(job.id) -- An earlier copy's details may have been evicted.
  held = memory.create(job, request.token)
end
if request.kind ~= protocol.KIND.await then
  if number then
    memory.grow(held, 0) -- A WAIT after this script needs a write to wait for.
  else
    value = request.sleep and clock.digits(clock.now + request.sleep * 1000) or value
    memory.add(held, request.kind, request.key, value)
  end
  return { "ok" }
end

local awaits = require("lib.workflow.awaits")
local await = number and awaits.read(held, number)
  or awaits.add(held, request.key, { family = request.family, total = request.total, queues = value })
local state = await.state
if state.total ~= request.total or value ~= "" and value ~= redis.call("HGET", held.key, "q" .. await.number) then
  return { "changed" }
end
awaits.renew(await)
state.partial = request.partial
if not ("," .. table.concat(state.targets, ",") .. ","):find("," .. request.target .. ",", 1, true) then
  table.insert(state.targets, request.target)
end
awaits.save(await)
local digits = awaits.endings(await, request.positions) ---@type any[]
for i, ending in ipairs(digits) do
  digits[i] = (state.final or state.rest or protocol.has_ended(ending, state.round)) and "0" or "1"
end
return { "ok", state.round, table.concat(digits) }
