-- A worker's lease on this partition, and the claims under it. A claim is the jobs of one fetch.
local commands = require("store.commands")
local letters = require("jobq.protocol.letters")
local numbers = require("store.numbers")
local running = require("store.running")
local wakeup = require("store.wakeup")

-- The field ONLY_SUSPECT names the suspect that is running, in a worker that runs nothing else meanwhile.
local lease = { ONLY_SUSPECT = "!" }

local OPEN = letters.RESULT.open

-- The field `state` has a lease, and then each of its claims, for `struct`. MessagePack would cost a job 3% more.
local MARK, LEASE, CLAIM = "M", ">c1ddBdB", ">dddsBc0"

-- Every sync reads and writes all of `state`. So a claim's ids are in it only up to this many bytes, which spares a
-- small claim two commands. Longer ones have a field of their own, under the claim's number.
local MAX_HELD_BYTES = 150

--- A claim as it is stored.
---@class jobq.script.Claim
---@field number number
---@field verdicts string the letter of each job's result
---@field at number when it was made
---@field packed_ids string in MessagePack, or "" if they have a field of their own
---@field start_by? string its entries in the rate limit's log

--- A lease as it is stored.
---@class jobq.script.Lease
---@field worker string
---@field key string
---@field claims jobq.script.Claim[] oldest first
---@field high number the highest claim number that was used or given up
---@field length number milliseconds
---@field shared? boolean the worker may have other jobs running than those of these claims
---@field crash? {in_flight: number, is_alone: boolean} while its jobs are being recovered, what was known at the start

---@param worker string
---@param key string
---@param stored string
---@return jobq.script.Lease?
local function parse(worker, key, stored)
  local mark, high, length, shared, in_flight, is_alone, position = struct.unpack(LEASE, stored)
  local claims, count, size = { nil }, 0, #stored -- A list that starts with room for one is cheaper to fill.
  while position <= size do
    local number, at, start_by, verdicts, packed_ids
    number, at, start_by, verdicts, packed_ids, position = struct.unpack(CLAIM, stored, position)
    count = count + 1
    claims[count] = { number = number, at = at, verdicts = verdicts, packed_ids = packed_ids }
    if start_by > 0 then
      claims[count].start_by = numbers.digits(start_by)
    end
  end
  local held = { worker = worker, key = key, claims = claims, high = high, length = length }
  if shared + in_flight > 0 then
    held.shared = shared == 1
    held.crash = in_flight > 0 and { in_flight = in_flight - 1, is_alone = is_alone == 1 } or nil
  end
  return mark == MARK and held or nil
end

---@param held jobq.script.Lease
---@return string
local function format(held)
  local crash, claims = held.crash, held.claims
  local in_flight, is_alone = crash and crash.in_flight + 1 or 0, crash and crash.is_alone and 1 or 0
  local stored = struct.pack(LEASE, MARK, held.high, held.length, held.shared and 1 or 0, in_flight, is_alone)
  local parts = claims[3] and { stored }
  for i = 1, #claims do
    local claim = claims[i]
    local ids = claim.packed_ids
    local part = struct.pack(CLAIM, claim.number, claim.at, claim.start_by or 0, claim.verdicts, #ids, ids)
    if parts then
      parts[i + 1] = part
    else
      stored = stored .. part
    end
  end
  return parts and table.concat(parts) or stored
end

---@param call jobq.script.Call
---@param worker string
---@return jobq.script.Lease
---@return boolean is_missing whether nothing usable was stored
function lease.read(call, worker)
  local key = call.keys.lease .. worker
  local ok, held = pcall(parse, worker, key, redis.pcall("HGET", key, "state"))
  if ok and held then
    return held, false
  end
  return { worker = worker, key = key, claims = {}, high = 0, length = 0 }, true
end

--- Reads a worker's lease, and extends or starts it. One that was extended a moment ago stays as it is.
---@param call jobq.script.Call
---@param request jobq.SyncRequest
---@return jobq.script.Lease
---@return boolean is_new
function lease.renew(call, request)
  local worker = request.worker
  local held, is_missing = lease.read(call, worker)
  if request.renews or is_missing then
    local expiry = call.now + request.lease * 1000
    if commands.checked("ZADD", call.keys.leases, numbers.digits(expiry), worker) == 1 then
      commands.checked("ZREM", call.keys.doomed, worker)
      held.crash = nil
    end
    wakeup.due_at(call, expiry)
    held.length = request.lease
  end
  if is_missing then
    redis.call("DEL", held.key)
  end
  return held, is_missing
end

---@param held jobq.script.Lease
function lease.write(held)
  redis.call("HSET", held.key, "state", format(held))
end

--- Stores what client:workers shows.
---@param call jobq.script.Call
---@param worker string
---@param status string as src/worker/status.c writes it
function lease.write_status(call, worker, status)
  redis.call("HSET", call.keys.lease .. worker, "status", status, "status_at", call.stamp)
end

--- Returns how many handlers a worker was running when it last said so.
---@param call jobq.script.Call
---@param worker string
---@return number
function lease.count_running(call, worker)
  local ok, status = pcall(cmsgpack.unpack, redis.pcall("HGET", call.keys.lease .. worker, "status"))
  return ok and type(status) == "table" and tonumber(status.running) or 0
end

--- Tells whether a worker's lease has time left.
---@param call jobq.script.Call
---@param worker string
---@return boolean
function lease.is_live(call, worker)
  return (tonumber(redis.call("ZSCORE", call.keys.leases, worker)) or 0) > call.now
end

---@param call jobq.script.Call
---@return number
function lease.count_live(call)
  return commands.checked("ZCOUNT", call.keys.leases, call.stamp, "+inf")
end

--- Gives a worker whose lease has run out until a time to renew it.
---@param call jobq.script.Call
---@param worker string
---@param time number
function lease.doom(call, worker, time)
  redis.call("ZREM", call.keys.leases, worker)
  redis.call("ZADD", call.keys.doomed, numbers.digits(time), worker)
end

--- Returns the field that says that a suspect of a claim is running.
---@param number number
---@param id string
---@return string
function lease.suspect_field(number, id)
  return "!" .. numbers.digits(number) .. ":" .. id
end

---@param call jobq.script.Call
---@param worker string
function lease.remove(call, worker)
  redis.call("ZREM", call.keys.doomed, worker)
  redis.call("ZREM", call.keys.leases, worker)
  redis.call("DEL", call.keys.lease .. worker)
end

--- Adds a claim. The caller has to write the lease.
---@param call jobq.script.Call
---@param held jobq.script.Lease
---@param number number
---@param count number of its jobs
---@param packed_ids string in MessagePack
---@return jobq.script.Claim
function lease.add(call, held, number, count, packed_ids)
  if #packed_ids > MAX_HELD_BYTES then
    redis.call("HSET", held.key, numbers.digits(number), packed_ids)
    packed_ids = ""
  end
  local verdicts = count == 1 and OPEN or OPEN:rep(count)
  local claim = { number = number, at = call.now, verdicts = verdicts, packed_ids = packed_ids }
  held.high = number
  held.claims[#held.claims + 1] = claim
  return claim
end

---@param held jobq.script.Lease
---@param claim jobq.script.Claim
---@return string[]
function lease.ids(held, claim)
  local packed = claim.packed_ids
  return (cmsgpack.unpack(packed ~= "" and packed or redis.call("HGET", held.key, numbers.digits(claim.number))))
end

--- Removes what a claim has outside `state`. The caller takes it out of `claims`.
---@param held jobq.script.Lease
---@param claim jobq.script.Claim
function lease.drop(held, claim)
  if claim.packed_ids == "" then
    redis.call("HDEL", held.key, numbers.digits(claim.number))
  end
end

--- Returns what `running` holds for each job of a claim.
---@param worker string
---@param number number
---@return string
function lease.holder(worker, number)
  return worker .. "/" .. numbers.digits(number)
end

---@param holder string
---@return string worker
---@return number? number
function lease.parse_holder(holder)
  local worker, number = holder:match("^(.*)/(%d+)$")
  return worker or holder, tonumber(number)
end

--- Tells whether a worker may still write to a job: its claim holds the id, and the job has not been cancelled.
---@param call jobq.script.Call
---@param id string
---@param worker string
---@param number number
---@return boolean
function lease.holds(call, id, worker, number)
  return running.holder(call, id) == lease.holder(worker, number) and not running.is_cancelled(call, id)
end

---@param held jobq.script.Lease
---@param number number?
---@return jobq.script.Claim?
function lease.find(held, number)
  local claims = held.claims
  for i = 1, #claims do
    if claims[i].number == number then
      return claims[i]
    end
  end
end

--- Returns when a holder's claim was made. A call reads each lease once for this.
---@param call jobq.script.Call
---@param holder string
---@return number time or 0
function lease.fetched_at(call, holder)
  call.fetch_times = call.fetch_times or {}
  local times = call.fetch_times
  if not times[holder] then
    local worker = lease.parse_holder(holder)
    times[holder] = 0
    for _, claim in ipairs(lease.read(call, worker).claims) do
      times[lease.holder(worker, claim.number)] = claim.at
    end
  end
  return times[holder]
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
