-- A worker's lease on this partition, and the claims under it. A claim is the jobs of one fetch.
local OPEN = require("jobq.protocol.letters").RESULT.open
local clock = require("lib.clock")
local partition = require("lib.partition")
local keys = partition.keys

local lease = {}

---@class jobq.script.Claim
---@field number number
---@field verdicts string the letter of each job's result
---@field solo? boolean its one job runs with nothing else in the worker
---@field start_by? string its entries in the rate limit's log
---@field unindexed? boolean see lib/unindexed_claims.lua

---@class jobq.script.Lease
---@field worker string
---@field claims jobq.script.Claim[] oldest first
---@field high number the highest claim number that was used or given up
---@field length number milliseconds
---@field format? number the latest that its worker reads; the first release did not store it
---@field shared? boolean the worker may have other jobs running than those of these claims
---@field missing? boolean nothing usable was stored
---@field job? {id: string, name: string, since: number, stuck?: boolean} the worker's oldest slow job

---@param worker string
---@return jobq.script.Lease
function lease.read(worker)
  local ok, held = pcall(cmsgpack.unpack, redis.pcall("HGET", keys.lease .. worker, "state"))
  if ok and type(held) == "table" and type(held.claims) == "table" then
    return held
  end
  return { worker = worker, claims = {}, high = 0, length = 0, missing = true }
end

--- Extends a worker's lease, or starts one.
---@param worker string
---@param length number milliseconds
---@return jobq.script.Lease
function lease.renew(worker, length)
  local expiry = clock.now + length * 1000
  if partition.read("ZADD", keys.leases, clock.digits(expiry), worker) == 1 then
    redis.call("ZREM", keys.doomed, worker)
  end
  require("lib.wakeup").due_at(expiry)
  local held = lease.read(worker)
  if held.missing then
    redis.call("DEL", keys.lease .. worker)
  end
  held.length, held.format = length, 2
  return held
end

---@param held jobq.script.Lease
function lease.write(held)
  held.missing = nil
  redis.call("HSET", keys.lease .. held.worker, "state", cmsgpack.pack(held))
end

--- Stores what client:workers shows. The first release reads the oldest job from the lease's state.
---@param held jobq.script.Lease
---@param status table see src/worker/status.h
function lease.write_status(held, status)
  local oldest = status.jobs[1]
  held.job = oldest and { id = oldest.id, name = oldest.name, since = clock.now - oldest.age, stuck = oldest.stuck }
  redis.call("HSET", keys.lease .. held.worker, "status", cmsgpack.pack(status), "status_at", clock.stamp)
end

---@param worker string
function lease.remove(worker)
  redis.call("ZREM", keys.leases, worker)
  redis.call("ZREM", keys.doomed, worker)
  redis.call("DEL", keys.lease .. worker)
end

--- Stores a new claim. Its ids get a field of their own, so that a step reads only those that it needs.
---@param held jobq.script.Lease
---@param claim jobq.script.Claim
---@param ids string[]
---@return string packed_ids
function lease.add(held, claim, ids)
  local packed = cmsgpack.pack(ids)
  held.high, held.claims[#held.claims + 1], claim.verdicts = claim.number, claim, OPEN:rep(#ids)
  redis.call("HSET", keys.lease .. held.worker, clock.digits(claim.number), packed)
  return packed
end

---@param held jobq.script.Lease
---@param claim jobq.script.Claim
---@return string[]
function lease.ids(held, claim)
  return (cmsgpack.unpack(redis.call("HGET", keys.lease .. held.worker, clock.digits(claim.number))))
end

---@param held jobq.script.Lease
---@param claim jobq.script.Claim
function lease.drop(held, claim)
  redis.call("HDEL", keys.lease .. held.worker, clock.digits(claim.number))
end

--- Returns what `running` holds for each job of a claim.
---@param worker string
---@param number number
---@return string
function lease.holder(worker, number)
  return worker .. "/" .. clock.digits(number)
end

---@param holder string
---@return string worker
---@return number? number
function lease.parse_holder(holder)
  local worker, number = holder:match("^(.*)/(%d+)$")
  return worker or holder, tonumber(number)
end

---@param held jobq.script.Lease
---@param number number?
---@return jobq.script.Claim?
function lease.find(held, number)
  for _, claim in ipairs(held.claims) do
    if claim.number == number then
      return claim
    end
  end
end

--- Returns the ids that have no result yet, in the order of their fetch.
---@param held jobq.script.Lease
---@return string[]
function lease.open_ids(held)
  local open = {}
  for _, claim in ipairs(held.claims) do
    local ids = claim.verdicts:find(OPEN, 1, true) and lease.ids(held, claim) or {}
    for position in claim.verdicts:gmatch("()%" .. OPEN) do
      open[#open + 1] = ids[position]
    end
  end
  return open
end

return lease
