-- A worker's lease on this partition, and the claims under it. One claim is the jobs of one fetch.
local q = require("shared.queue")
local keys = q.keys

local lease = { OPEN = "." }

---@class jobq.script.Claim
---@field number number
---@field ids string a MessagePack list, unpacked only when it is needed
---@field verdicts string a letter for each job; "." while it is running
---@field solo? boolean

---@class jobq.script.Lease
---@field claims jobq.script.Claim[] oldest first
---@field high number the highest claim number that was used or given up
---@field length number milliseconds
---@field job? {id: string, name: string, since: number, stuck?: boolean} the slow job that the worker is running

---@param worker string
---@return jobq.script.Lease
function lease.read(worker)
  local packed = redis.pcall("GET", keys.lease .. worker)
  local ok, held = pcall(cmsgpack.unpack, packed)
  if ok and type(held) == "table" and type(held.claims) == "table" then
    return held
  end
  return { claims = {}, high = 0, length = 0 }
end

---@param worker string
---@param held jobq.script.Lease
function lease.write(worker, held)
  redis.call("SET", keys.lease .. worker, cmsgpack.pack(held))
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
---@param claims jobq.script.Claim[]
---@return string[]
function lease.open_ids(claims)
  local open = {}
  for _, claim in ipairs(claims) do
    if claim.verdicts:find(lease.OPEN, 1, true) then
      local ids = cmsgpack.unpack(claim.ids)
      for position in claim.verdicts:gmatch("()%.") do
        open[#open + 1] = ids[position]
      end
    end
  end
  return open
end

return lease
