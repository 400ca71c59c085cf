-- All that a worker says to a partition: it renews its lease, reports what it has finished, and claims more jobs.
-- A call can be repeated, and then gives the same claim and the same results.
--
-- ARGV: schema; a jobq.SyncRequest; the worker's report, as src/worker/report.c writes it. Returns a jobq.SyncReply.
-- All three are MessagePack, and lua/jobq/protocol/letters.lua names the fields.
local clock = require("lib.clock")
local lease = require("lib.lease")
local partition = require("lib.partition")
local ready = require("lib.ready")
local script = require("lib.script")
local wakeup = require("lib.wakeup")
local keys = partition.keys

local MAX_WITH_DETAILS = 16
local MAX_UPKEEP_INTERVAL = 10000000 -- If upkeep is further away than this, the clock has gone back.

local request = cmsgpack.unpack(ARGV[2]) ---@type jobq.SyncRequest
local accounted, reports, timings, status = cmsgpack.unpack(ARGV[3])

script.open({ must_exist = true })
require("lib.key_types")()
partition.ignore_memory_limit()
local due_before, held = partition.due, lease.renew(request.worker, request.lease)
local reply = { now = clock.now, born = partition.born or clock.stamp } -- It is a jobq.SyncReply by the end.
if not partition.born then
  redis.call("HSET", keys.meta, "born", reply.born)
end

local results, unstarted = require("lib.report")(held, reports, accounted)
reply.results = {}
for _, report in ipairs(reports) do
  reply.results[report[1]] = results[report[1]] or ""
end
if unstarted > 1 then
  require("lib.fetch").count_returned(unstarted)
end

if request.throttle then
  require("lib.limits").throttle(request.throttle)
end

if clock.now >= partition.due or partition.due > clock.now + MAX_UPKEEP_INTERVAL then
  reply.recovered = require("lib.upkeep")(request)
  if partition.features and not request.renewing and partition.features:find("zones", 1, true) then
    reply.zones = require("lib.zones").take_due()
  end
end

if request.want then
  local had_large_jobs = partition.present.sizes
  local claim = lease.find(held, request.number)
  if claim then
    reply.ids = cmsgpack.pack(lease.ids(held, claim))
  elseif request.number > held.high then
    claim, reply.ids = require("lib.fetch").claim(request, held)
  end
  reply.solo, reply.start_by = claim and claim.solo, claim and tonumber(claim.start_by)
  reply.consecutive = request.run_length and partition.settings.ordered and true
  reply.adopted = reply.ids and partition.has_adopted and require("lib.foreign").find_adopted(reply.ids) or nil
  local ids = reply.ids and cmsgpack.unpack(reply.ids)
  if ids and #ids <= MAX_WITH_DETAILS and not (reply.adopted or had_large_jobs) then
    reply.details = {}
    for i, id in ipairs(ids) do
      reply.details[i] = redis.pcall("HGETALL", keys.details .. id)
      if reply.details[i].err then
        reply.details = nil
        break
      end
    end
  end
end

if request.leaving then
  local outcome = require("jobq.protocol.letters").OUTCOME.unstarted
  require("lib.finish").runs({ { ids = lease.open_ids(held), outcome = outcome } })
  lease.remove(request.worker)
else
  if status then
    lease.write_status(held, status)
  end
  held.shared = request.renewing and held.shared or request.shared
  lease.write(held)
end
if request.unblock then
  redis.pcall("RPUSH", keys.unblock .. request.worker, "1")
  redis.call("PEXPIRE", keys.unblock .. request.worker, "1000")
end
for field, amount in pairs(timings) do
  redis.pcall("HINCRBY", keys.timings, field, clock.digits(amount))
end

local count = ready.available()
local wait = count > 0 and require("lib.limits").wait() or math.huge
reply.ready = wait == 0 and count or 0
reply.limited = wait > 0 and (count > 0 or partition.group_keys and ready.count() > 0) or nil
reply.wait = math.max(math.min(partition.due - clock.now, wait > 0 and wait or math.huge), 0)
reply.watch = partition.foreign and count == 0 and ready.foreign_key() or nil
reply.returning = count == 0 and (reply.recovered or redis.call("EXISTS", keys.doomed, keys.aside) > 0) or nil
reply.has_steps = partition.workflow_keys and true
if partition.present.workflows or partition.write_families or partition.has_posted then
  local until_message = require("lib.workflow.outbox").wait()
  reply.messages = until_message == 0 or nil
  reply.wait = reply.messages and reply.wait or math.min(reply.wait, until_message)
end

-- Another worker has to hear of the jobs that this one leaves, of an earlier upkeep, and of the rate's next opening.
wakeup.wanted = wait == 0 or partition.due < due_before or reply.ids ~= nil and wait < math.huge
if not wakeup.wanted then
  redis.call("DEL", keys.wake) -- Busy workers take a word in it to mean that there is work.
end
script.close()
return cmsgpack.pack(reply)
