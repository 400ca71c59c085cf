-- A worker of format 1 left its large claims out of `running` while it was alone in holding jobs, and named itself in
-- the field `unindexed` of `meta`. Formats 1 and 2 stored a lease as a MessagePack map.
local lease = require("store.lease")
local letters = require("jobq.protocol.letters")
local running = require("store.running")
local totals = require("store.totals")

local claims = {}

local STEP = 300

--- Reads a lease as an older release has stored it.
---@param call jobq.script.Call
---@param worker string
---@return jobq.script.Lease?
local function read_old(call, worker)
  local key = call.keys.lease .. worker
  local ok, held = pcall(cmsgpack.unpack, redis.pcall("HGET", key, "state"))
  if ok and type(held) == "table" and type(held.claims) == "table" then
    for _, claim in ipairs(held.claims) do
      claim.at = 0
      claim.packed_ids = ""
    end
    held.worker = worker
    held.key = key
    return held
  end
end

---@param call jobq.script.Call
---@param held jobq.script.Lease
---@param claim jobq.script.Claim
local function index_claim(call, held, claim)
  local ids, holder = lease.ids(held, claim), lease.holder(held.worker, claim.number)
  claim.verdicts = claim.verdicts:gsub("()%" .. letters.RESULT.open, function(position)
    if not running.add(call, { ids[position] }, holder)[1] then
      totals.add(call, "lost", 1)
      return letters.RESULT.lost
    end
  end)
end

--- Adds those claims to `running`.
---@param call jobq.script.Call
function claims.index(call)
  local worker = redis.call("HGET", call.keys.meta, "unindexed")
  if not worker then
    return
  end
  running.count(call) -- If that key has the wrong type, this fails before anything is written.
  local held = read_old(call, worker)
  for _, claim in ipairs(held and held.claims or {}) do
    if held and rawget(claim, "unindexed") then
      index_claim(call, held, claim)
    end
  end
  if held then
    lease.write(held)
  end
  redis.call("HDEL", call.keys.meta, "unindexed")
end

--- Rewrites the leases of the live and the doomed workers.
---@param call jobq.script.Call
---@param cursor string
---@return string? cursor
function claims.rewrite(call, cursor)
  local first, has_more = tonumber(cursor) or 0, false
  for _, key in ipairs({ call.keys.leases, call.keys.doomed }) do
    local workers = redis.call("ZRANGE", key, first, first + STEP - 1)
    for _, worker in ipairs(workers) do
      local held = read_old(call, worker)
      if held then
        lease.write(held)
      end
    end
    has_more = has_more or #workers == STEP
  end
  return has_more and tostring(first + STEP) or nil
end

return claims
