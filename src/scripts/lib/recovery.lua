-- Takes jobs back from workers that are gone.
local OUTCOME = require("jobq.protocol.letters").OUTCOME
local clock = require("lib.clock")
local finish = require("lib.finish")
local lease = require("lib.lease")
local keys = require("lib.partition").keys

local recovery = { recovered = 0 }

local REPRIEVE = 0.4 -- A worker whose lease has expired gets this share of it again, to come back in.
local SAMPLE = "50"
local SAMPLE_INTERVAL = 200000 -- Where delayed jobs keep coming due, nearly every step runs the upkeep.
local CRASH = "0:the worker died, or lost its lease, while it ran this job"

--- After an outage every lease looks expired, so the first worker to notice one only starts a countdown.
---@param workers string[]
function recovery.suspect_workers(workers)
  for _, worker in ipairs(workers) do
    local held = lease.read(worker)
    if held.claims[1] then
      redis.call("ZREM", keys.leases, worker)
      redis.call("ZADD", keys.doomed, clock.digits(clock.now + held.length * 1000 * REPRIEVE), worker)
    else
      lease.remove(worker)
    end
  end
end

--- Ends the leases of dead workers. A job that was alone in its worker is charged an attempt. Where there were several,
--- none is, and each runs alone from now on.
---@param workers string[]
function recovery.remove_workers(workers)
  for _, worker in ipairs(workers) do
    local held = lease.read(worker)
    local ids = lease.open_ids(held)
    local alone = #ids == 1 and (not held.shared or held.claims[#held.claims].solo)
    lease.remove(worker)
    finish.runs({ { ids = ids, outcome = alone and OUTCOME.crashed or OUTCOME.suspect, notes = { CRASH } } })
    recovery.recovered = recovery.recovered + #ids
  end
end

--- Looks in a sample of the running jobs for those whose lease has vanished, as it does when Redis evicts keys.
---@return boolean found
function recovery.recover_orphans()
  if math.abs(clock.now - (tonumber(redis.call("HGET", keys.meta, "audited")) or 0)) < SAMPLE_INTERVAL then
    return false
  end
  local sample, leases, orphans = redis.call("HRANDFIELD", keys.running, SAMPLE, "WITHVALUES"), {}, {}
  for i = 1, #sample, 2 do
    local worker, number = lease.parse_holder(sample[i + 1])
    if leases[worker] == nil then
      local listed = redis.call("ZSCORE", keys.leases, worker) or redis.call("ZSCORE", keys.doomed, worker)
      leases[worker] = listed and lease.read(worker)
    end
    orphans[#orphans + 1] = not (leases[worker] and lease.find(leases[worker], number)) and sample[i] or nil
  end
  if not orphans[1] then
    redis.call("HSET", keys.meta, "audited", clock.stamp)
  end
  finish.runs({ { ids = orphans, outcome = OUTCOME.suspect } })
  recovery.recovered = recovery.recovered + #orphans
  return orphans[1] ~= nil
end

return recovery
