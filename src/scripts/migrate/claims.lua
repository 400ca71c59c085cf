-- A worker of format 1 left its large claims out of `running` while it was alone in holding jobs, and named itself in
-- the field `unindexed` of `meta`.
local lease = require("store.lease")
local letters = require("jobq.protocol.letters")
local running = require("store.running")
local totals = require("store.totals")

local claims = {}

---@param call jobq.script.Call
---@param held jobq.script.Lease
---@param claim jobq.script.Claim
local function index_claim(call, held, claim)
  local ids, holder = lease.ids(call, held, claim), lease.holder(held.worker, claim.number)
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
  local held, is_missing = lease.read(call, worker)
  for _, claim in ipairs(held.claims) do
    if rawget(claim, "unindexed") then
      rawset(claim, "unindexed", nil)
      index_claim(call, held, claim)
    end
  end
  if not is_missing then
    lease.write(call, held)
  end
  redis.call("HDEL", call.keys.meta, "unindexed")
end

return claims
