-- All that a worker says to Redis: renews its lease, trims what it has finished, and fetches more.
--
-- ARGV: shape, worker, lease, flags, jobs wanted, the new claim's number, timings, the highest claim number accounted
--       for, the running job's age; then the claims (see lib/trim.lua).
--   flags: r may reap other workers, u unblock this worker's BLPOP, k it is stuck, l it is leaving,
--          i index the claim at once
-- Returns: the ids as MessagePack, their details or nil, hints, microseconds until there may be more, now, verdicts,
--          jobs recovered, and 1 if the worker has to look for repeated ids.
--   hints: m more is ready, s fetch nothing ahead, p watch the list for foreign ids, w work may be about to return
-- A call can be repeated: it gives the same claim and the same verdicts.
local index = require("lib.index")
local lease = require("lib.lease")
local q = require("lib.queue")
local trim = require("lib.trim")
local keys = q.keys

local INLINE_DETAILS = 8 -- up to this many, a round trip costs more than reading them here

q.open(true, true)
local fetch = require("lib.fetch")
local worker, length, flags, want, number = ARGV[2], ARGV[3] + 0, ARGV[4], ARGV[5] + 0, ARGV[6] + 0
local present, due_before = q.verify(), q.due
q.ignore_memory_limit()
if q.unindexed ~= worker then
  index.catch_up()
end

local expiry = q.now + length * 1000
if q.read("ZADD", keys.leases, q.digits(expiry), worker) == 1 then
  redis.call("ZREM", keys.doomed, worker)
end
q.due_at(expiry)
local held, reports = lease.read(worker), trim.parse(10)
if held.fresh then
  redis.call("DEL", keys.lease .. worker)
end
local answers = trim.run(held, reports, ARGV[8] + 0, present)

local recovered = 0
if q.now >= q.due or q.due > q.now + 2000000 then -- the second, if the clock went back
  index.catch_up(held)
  recovered = require("lib.upkeep").run(flags:find("r") ~= nil)
end

-- The claim is there already if this call is a repeat.
local batch, claim, packed = { ids = {}, kib = 0 }, lease.find(held, number), nil
if claim then
  batch = { ids = lease.ids(held, claim), kib = math.huge, solo = claim.solo }
elseif want > 0 and number > held.high then
  batch = fetch.run(want, held, lease.holder(worker, ARGV[6]), not flags:find("i"))
  packed = batch.ids[1] and lease.add(held, number, batch)
end

--- What client:workers shows. Only a heartbeat finds a job running.
local function running_job()
  for _, report in ipairs(reports) do
    local position = report.marks:find(">", 1, true)
    local its_claim = position and lease.find(held, report.number)
    if its_claim then
      local id = lease.ids(held, its_claim)[position]
      local job = require("lib.jobs").live(id)
      return { id = id, name = job and job.header.name or "", since = q.now - ARGV[9] }
    end
  end
end

if flags:find("l") then
  trim.put_back(lease.open_ids(held), "b")
  lease.remove(worker)
else
  if held.job and flags:find("k") then
    held.job.stuck = true
  else
    held.job = running_job()
  end
  held.length = length
  lease.write(held)
end
if flags:find("u") then
  redis.pcall("RPUSH", keys.unblock .. worker, "1")
  redis.call("PEXPIRE", keys.unblock .. worker, "1000")
end
for field, amount in ARGV[7]:gmatch("(%S+)=(%d+)") do
  redis.pcall("HINCRBY", keys.timings, field, amount)
end

local details = false ---@type table|false
if batch.ids[1] and (q.mixed or #batch.ids <= INLINE_DETAILS and batch.kib < 64) then
  details = {}
  for i, id in ipairs(batch.ids) do
    local adopted = q.mixed and redis.call("EXISTS", keys.adopted .. id) == 1
    details[i] = redis.pcall("HGETALL", (adopted and keys.adopted or keys.details) .. id)
  end
end

local left = redis.call("EXISTS", keys.queue, keys.ranked) > 0
local barrier = left and fetch.barrier() or 0
local more = left and barrier == 0
-- An idle worker hears of what this one leaves, of an earlier due time, and of a rate limit's next opening.
q.wake = more or q.due < due_before or left and batch.ids[1] ~= nil and barrier < math.huge
q.close()

local hints = (more and "m" or "")
  .. (batch.solo and "s" or "")
  .. (q.foreign and not left and "p" or "")
  .. (not left and redis.call("EXISTS", keys.doomed, keys.aside) > 0 and "w" or "")
local wait = math.min(q.due - q.now, barrier > 0 and barrier or math.huge)
local ids = packed or cmsgpack.pack(batch.ids)
local unchecked = batch.unindexed or claim ~= nil -- a repeat cannot tell whether the first call looked
return { ids, details, hints, math.max(wait, 0), q.now, answers, recovered, unchecked }
