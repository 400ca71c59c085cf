-- Everything that happens by the clock. A worker's sync runs it when `due` has come. Each duty does a bounded amount of
-- work, and says when it has more to do.
local cancel = require("transitions.cancel")
local commands = require("store.commands")
local history = require("store.history")
local notices = require("store.notices")
local optional = require("store.optional")
local recover = require("transitions.recover")
local remove = require("transitions.remove")
local rewind = require("transitions.rewind")
local wake = require("transitions.wake")
local wakeup = require("store.wakeup")

local upkeep = {}

--- Passes some of the members whose time has come to `act`, which has to remove them or give them a later time.
---@param call jobq.script.Call
---@param key string? of a sorted set, if that exists
---@param limit number
---@param act fun(call: jobq.script.Call, members: string[])
function upkeep.run_due(call, key, limit, act)
  local first = key and commands.first_score(key)
  if key and first and first <= call.now then
    act(call, redis.call("ZRANGEBYSCORE", key, "-inf", call.stamp, "LIMIT", "0", limit))
    first = commands.first_score(key)
  end
  if first then
    wakeup.due_at(call, first)
  end
end

---@param call jobq.script.Call
---@param audited string|false
---@return number recovered
local function recover_jobs(call, audited)
  local recovered = 0
  upkeep.run_due(call, call.keys.doomed, 1, function(_, workers)
    recovered = recover.from_worker(call, workers[1])
  end)
  local orphans = recover.orphans(call, audited)
  if orphans > 0 then
    wakeup.due_at(call, call.now)
  end
  return recovered + orphans
end

---@param call jobq.script.Call
---@param request jobq.SyncRequest
---@param reply jobq.SyncReply
function upkeep.run(call, request, reply)
  local upkept, rewinding, audited, sampled =
    unpack(redis.call("HMGET", call.keys.meta, "upkept", "rewind", "audited", "sampled"))
  wakeup.put_off(call, call.now + request.interval * 1000)
  rewind.follow_clock(call, upkept, rewinding)
  upkeep.run_due(call, optional.find(call, "expiring"), 300, cancel.expire)
  upkeep.run_due(call, call.keys.delayed, 1000, wake.due)
  call:notify("upkeep", request, reply)
  upkeep.run_due(call, call.keys.leases, 100, recover.suspect_workers)
  local recovered = request.may_recover and recover_jobs(call, audited) or 0
  if recovered > 0 then
    reply.recovered = recovered
  end
  if remove.outdated(call) then
    wakeup.due_at(call, call.now)
  end
  if not request.renewing then
    reply.notices = notices.take(call)
  end
  history.sample(call, sampled)
end

return upkeep
