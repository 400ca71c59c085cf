-- Takes jobs back from workers that are gone.
local finish = require("transitions.finish")
local lease = require("store.lease")
local letters = require("jobq.protocol.letters")
local numbers = require("store.numbers")

local recover = {}

local OUTCOME = letters.OUTCOME
local REPRIEVE = 0.4 -- A worker whose lease has expired gets this share of it again, to come back in.
local SAMPLE = "50"
local SAMPLE_INTERVAL = 200000 -- Where delayed jobs keep coming due, nearly every sync runs the upkeep.
local CRASH = "0:the worker died, or lost its lease, while it ran this job"

--- After an outage every lease looks expired, so the first worker to notice one only starts a countdown.
---@param call jobq.script.Call
---@param workers string[]
function recover.suspect_workers(call, workers)
  for _, worker in ipairs(workers) do
    local held = lease.read(call, worker)
    if held.claims[1] then
      local reprieved_until = numbers.digits(call.now + held.length * 1000 * REPRIEVE)
      redis.call("ZREM", call.keys.leases, worker)
      redis.call("ZADD", call.keys.doomed, reprieved_until, worker)
    else
      lease.remove(call, worker)
    end
  end
end

--- Ends the lease of a dead worker. A job that was alone in its worker is charged an attempt. Where there were several,
--- none is, and each runs alone from now on.
---@param call jobq.script.Call
---@param worker string
---@return number recovered
function recover.from_worker(call, worker)
  local held = lease.read(call, worker)
  local ids, claims = lease.open_ids(call, held), held.claims
  local was_alone = #ids == 1 and (not held.shared or claims[#claims].solo)
  lease.remove(call, worker)
  finish.runs(call, { { ids = ids, outcome = was_alone and OUTCOME.crashed or OUTCOME.suspect, notes = { CRASH } } })
  return #ids
end

---@param call jobq.script.Call
---@param worker string
---@return jobq.script.Lease|false
local function listed_lease(call, worker)
  local is_listed = redis.call("ZSCORE", call.keys.leases, worker) or redis.call("ZSCORE", call.keys.doomed, worker)
  return is_listed and lease.read(call, worker) or false
end

--- Looks in a sample of the running jobs for those whose lease has vanished, as it does when Redis evicts keys.
---@param call jobq.script.Call
---@return number recovered
function recover.orphans(call)
  local keys = call.keys
  if math.abs(call.now - (tonumber(redis.call("HGET", keys.meta, "audited")) or 0)) < SAMPLE_INTERVAL then
    return 0
  end
  local sample, leases, orphans = redis.call("HRANDFIELD", keys.running, SAMPLE, "WITHVALUES"), {}, {}
  for i = 1, #sample, 2 do
    local worker, number = lease.parse_holder(sample[i + 1])
    if leases[worker] == nil then
      leases[worker] = listed_lease(call, worker)
    end
    if not (leases[worker] and lease.find(leases[worker], number)) then
      orphans[#orphans + 1] = sample[i]
    end
  end
  if orphans[1] then
    finish.runs(call, { { ids = orphans, outcome = OUTCOME.suspect } })
  else
    redis.call("HSET", keys.meta, "audited", call.stamp)
  end
  return #orphans
end

return recover
