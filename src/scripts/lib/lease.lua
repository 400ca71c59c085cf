-- A worker's lease on this partition, and the claims under it. One claim is the jobs of one fetch.
local q = require("lib.queue")
local keys = q.keys

local lease = { OPEN = "." }

local MAX_SEARCHED = 2000 -- workers

---@class jobq.script.Claim
---@field number number
---@field verdicts string a letter for each job; "." while it is running
---@field solo? boolean
---@field unindexed? boolean see lib/index.lua

---@class jobq.script.Lease
---@field worker string
---@field claims jobq.script.Claim[] oldest first
---@field high number the highest claim number that was used or given up
---@field length number milliseconds
---@field fresh? boolean nothing usable was stored
---@field job? {id: string, name: string, since: number, stuck?: boolean} the slow job that the worker is running

---@param worker string
---@return jobq.script.Lease
function lease.read(worker)
  local ok, held = pcall(cmsgpack.unpack, redis.pcall("HGET", keys.lease .. worker, "state"))
  if ok and type(held) == "table" and type(held.claims) == "table" then
    return held
  end
  return { worker = worker, claims = {}, high = 0, length = 0, fresh = true }
end

---@param held jobq.script.Lease
function lease.write(held)
  held.fresh = nil
  redis.call("HSET", keys.lease .. held.worker, "state", cmsgpack.pack(held))
end

--- A claim's ids are a field of their own, because every string that enters a script is copied and hashed.
---@param held jobq.script.Lease
---@param number number
---@param batch jobq.script.Batch
---@return string packed
function lease.add(held, number, batch)
  local packed, verdicts = cmsgpack.pack(batch.ids), lease.OPEN:rep(#batch.ids)
  held.high = number
  table.insert(held.claims, { number = number, verdicts = verdicts, solo = batch.solo, unindexed = batch.unindexed })
  redis.call("HSET", keys.lease .. held.worker, q.digits(number), packed)
  return packed
end

---@param held jobq.script.Lease
---@param claim jobq.script.Claim
---@return string[]
function lease.ids(held, claim)
  return (cmsgpack.unpack(redis.call("HGET", keys.lease .. held.worker, q.digits(claim.number))))
end

---@param held jobq.script.Lease
---@param claim jobq.script.Claim
function lease.drop(held, claim)
  redis.call("HDEL", keys.lease .. held.worker, q.digits(claim.number))
end

---@param worker string
function lease.remove(worker)
  redis.call("ZREM", keys.leases, worker)
  redis.call("ZREM", keys.doomed, worker)
  redis.call("DEL", keys.lease .. worker)
end

--- What `running` holds for each job of a claim.
---@param worker string
---@param number number|string
---@return string
function lease.holder(worker, number)
  return worker .. "/" .. number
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

--- The ids in these claims that have no verdict yet, in the order of their fetch.
---@param held jobq.script.Lease
---@param claims? jobq.script.Claim[] all of them, by default
---@return string[]
function lease.open_ids(held, claims)
  local open = {}
  for _, claim in ipairs(claims or held.claims) do
    if claim.verdicts:find(lease.OPEN, 1, true) then
      local ids = lease.ids(held, claim)
      for position in claim.verdicts:gmatch("()%.") do
        open[#open + 1] = ids[position]
      end
    end
  end
  return open
end

--- Who holds each running job, by the leases rather than by `running`.
---@param own jobq.script.Lease the caller's, which is newer than what is stored
---@return table<string, string>
function lease.holders(own)
  local holders = {}
  for _, key in ipairs({ keys.leases, keys.doomed }) do
    for _, worker in ipairs(redis.call("ZRANGE", key, "0", MAX_SEARCHED)) do
      local held = worker == own.worker and own or lease.read(worker)
      for _, claim in ipairs(held.claims) do
        for _, id in ipairs(lease.open_ids(held, { claim })) do
          holders[id] = lease.holder(worker, q.digits(claim.number))
        end
      end
    end
  end
  return holders
end

return lease
