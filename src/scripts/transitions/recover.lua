-- Takes jobs back from workers that are gone.
local finish = require("transitions.finish")
local lease = require("store.lease")
local letters = require("jobq.protocol.letters")
local numbers = require("store.numbers")
local suspicion = require("transitions.suspicion")

local recover = {}

local OUTCOME, OPEN, NOTE = letters.OUTCOME, letters.RESULT.open, suspicion.NOTE
local SLICE = 300 -- One call recovers about this many jobs.
local REPRIEVE = 0.4 -- A worker whose lease has expired gets this share of it again, to come back in.
local SAMPLE = "50"
local SAMPLE_INTERVAL = 200000 -- Where delayed jobs keep coming due, nearly every sync runs the upkeep.

--- After an outage every lease looks expired, so the first worker to notice one only starts a countdown.
---@param call jobq.script.Call
---@param workers string[]
function recover.suspect_workers(call, workers)
  for _, worker in ipairs(workers) do
    local held = lease.read(call, worker)
    if held.claims[1] then
      lease.doom(call, worker, call.now + held.length * 1000 * REPRIEVE)
    else
      lease.remove(call, worker)
    end
  end
end

--- Returns what a dead worker's lease says of its crash. Its jobs on other partitions were in flight too.
---@param call jobq.script.Call
---@param held jobq.script.Lease
---@return {in_flight: number, is_alone: boolean}
local function describe_crash(call, held)
  local open = 0
  for _, claim in ipairs(held.claims) do
    open = open + select(2, claim.verdicts:gsub("%" .. OPEN, ""))
  end
  local in_flight = math.max(open * call.partition.count, lease.count_running(call, held.worker))
  return { in_flight = in_flight, is_alone = open == 1 and not held.shared }
end

--- Takes a lease's last open jobs out of it. Returns their ids, and the fields that say whether they were running.
---@param held jobq.script.Lease
---@return string[] ids last first
---@return string[] fields
local function take_last(held)
  local ids, fields, claims = {}, {}, held.claims
  while claims[1] and #ids < SLICE do
    local claim = claims[#claims]
    local results, position = claim.verdicts, #claim.verdicts
    local all = results:find(OPEN, 1, true) and lease.ids(held, claim)
    while all and position > 0 and #ids < SLICE do
      if results:sub(position, position) == OPEN then
        ids[#ids + 1] = all[position]
        fields[#ids] = lease.suspect_field(claim.number, all[position])
      end
      position = position - 1
    end
    if all and position > 0 then
      claim.verdicts = results:sub(1, position) .. results:sub(position + 1):gsub("%" .. OPEN, letters.RESULT.stale)
    else
      lease.drop(held, claim)
      claims[#claims] = nil
    end
  end
  return ids, fields
end

--- Recovers a slice of a dead worker's jobs, and ends its lease with the last. They go to the front, last slice first.
---@param call jobq.script.Call
---@param worker string
---@param are_innocent? boolean the process was ended for a reason that is known, and is not theirs
---@return number recovered
---@return boolean has_more
function recover.from_worker(call, worker, are_innocent)
  local held = lease.read(call, worker)
  held.crash = held.crash or describe_crash(call, held)
  local taken, fields = take_last(held)
  local were_running = taken[1] and redis.call("HMGET", held.key, lease.ONLY_SUSPECT, unpack(fields)) or {}
  local ids, notes, culprit = {}, {}, were_running[1]
  for i = #taken, 1, -1 do
    local note = (were_running[i + 1] and NOTE.running or NOTE.unknown) .. numbers.digits(held.crash.in_flight)
    if are_innocent or culprit and culprit ~= fields[i] then
      note = NOTE.innocent
    elseif culprit or held.crash.is_alone then
      note = NOTE.guilty
    end
    ids[#ids + 1] = taken[i]
    notes[#ids] = note
  end
  if held.claims[1] then
    lease.write(held)
  else
    lease.remove(call, worker)
  end
  finish.runs(call, { { ids = ids, outcome = OUTCOME.crashed, notes = notes } }, worker)
  return #ids, held.claims[1] ~= nil
end

--- Brings the ends of leases and reprieves that were set by a clock that has gone back to within one length from now.
---@param call jobq.script.Call
function recover.shorten_leases(call)
  for _, key in ipairs({ call.keys.leases, call.keys.doomed }) do
    for _, worker in ipairs(redis.call("ZRANGE", key, "0", "-1")) do
      redis.call("ZADD", key, "LT", numbers.digits(call.now + lease.read(call, worker).length * 1000), worker)
    end
  end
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
---@param audited string|false when a sample last had none
---@return number recovered
function recover.orphans(call, audited)
  local keys = call.keys
  if math.abs(call.now - (tonumber(audited) or 0)) < SAMPLE_INTERVAL then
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
    finish.runs(call, { { ids = orphans, outcome = OUTCOME.crashed } })
  else
    redis.call("HSET", keys.meta, "audited", call.stamp)
  end
  return #orphans
end

return recover
