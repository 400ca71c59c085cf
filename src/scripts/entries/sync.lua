-- All that a worker says to a partition: it renews its lease, reports what it has finished, and claims more jobs.
-- A call can be repeated, and then gives the same claim and the same results.
local fetch = require("transitions.fetch")
local finish = require("transitions.finish")
local key_types = require("store.key_types")
local lease = require("store.lease")
local letters = require("jobq.protocol.letters")
local limits = require("store.limits")
local memo = require("store.memo")
local meta = require("store.meta")
local names = require("store.names")
local numbers = require("store.numbers")
local protocol = require("jobq.protocol.sync")
local ready = require("store.ready")
local remarks = require("transitions.remarks")
local report = require("transitions.report")
local upkeep = require("transitions.upkeep")
local values = require("store.values")
local wakeup = require("store.wakeup")

local MAX_UPKEEP_INTERVAL = 5500000 -- If upkeep is further away than this, the clock has gone back.
local FIXED_VALUES = 6

-- The reply's list starts with three numbers. Writing their MessagePack types by hand costs a third of cmsgpack's way.
local REPLY_START, LIST, FLOAT, WHOLE = ">BI4BdBI4Bd", 0xdd, 0xcb, 0xce

---@type fun(packed: string): jobq.SyncRequest
local read_request = memo.of(function(packed)
  return protocol.read_request(cmsgpack.unpack(packed))
end)

---@param call jobq.script.Call
---@param held jobq.script.Lease
---@param request jobq.SyncRequest
---@param number number
---@param reply jobq.SyncReply
---@return string? ids in MessagePack
---@return string? details in MessagePack
local function claim(call, held, request, number, reply)
  local ids, packed_ids, details
  local earlier = number <= held.high and lease.find(held, number)
  if earlier then
    ids = lease.ids(held, earlier)
    packed_ids = cmsgpack.pack(ids)
    reply.start_by = tonumber(earlier.start_by)
  elseif number > held.high then
    ids, packed_ids, details = fetch.claim(call, held, request, number, reply)
  end
  if ids and not details then
    call:notify("claimed", ids, reply)
  end
  return packed_ids, details
end

---@param call jobq.script.Call
---@param held jobq.script.Lease
local function leave(call, held)
  finish.runs(call, { { ids = lease.open_ids(held), outcome = letters.OUTCOME.unstarted } })
  lease.remove(call, held.worker)
end

--- Ends the worker's own BLPOP.
---@param call jobq.script.Call
---@param worker string
local function unblock(call, worker)
  redis.pcall("RPUSH", call.keys.unblock .. worker, "1")
  redis.call("PEXPIRE", call.keys.unblock .. worker, "1000")
end

---@param call jobq.script.Call
---@param increments table<string, any> as src/worker/timings.c writes them
local function add_timings(call, increments)
  local by_name = increments.names or {}
  for i = 1, #by_name, 4 do
    names.add(call, unpack(by_name, i, i + 3))
  end
  increments.names = nil
  for field, amount in pairs(increments) do
    redis.pcall("HINCRBY", call.keys.timings, field, numbers.digits(amount))
  end
end

--- Finds what is left for this worker, and whether another has to be woken.
---@param call jobq.script.Call
---@param request jobq.SyncRequest
---@param reply jobq.SyncReply
---@param due_before number
---@param has_claimed any
---@return number ready jobs, if the limits allow any
---@return number wait microseconds until there may be more
local function look_ahead(call, request, reply, due_before, has_claimed)
  local count, due = ready.may_have_any(call) and ready.available(call) or 0, call.due
  local wait = due > call.now and due - call.now or 0
  local until_allowed = count > 0 and limits.wait(call)
  -- Another worker has to hear of the jobs that this one leaves, of an earlier upkeep, and of the rate's next opening.
  local opens_later = has_claimed and until_allowed and until_allowed < math.huge
  wakeup.set(call, until_allowed == 0 or due < due_before or opens_later == true)
  if until_allowed == 0 then
    return count, wait
  elseif until_allowed then
    reply.limited = true
    return 0, math.min(wait, until_allowed)
  elseif reply.recovered or request.awaits_returns and redis.call("EXISTS", call.keys.doomed) == 1 then
    reply.returning = true
  end
  return 0, wait
end

--- The arguments and the reply are MessagePack. lua/jobq/protocol/sync.lua names the fields.
---@param call jobq.script.Call
---@param packed_request string a jobq.SyncRequest
---@param packed_report string as src/worker/report.c writes it
---@param status? string what client:workers shows, or ""
---@param packed_remarks? string
---@return string reply a jobq.SyncReply
local function run(call, packed_request, packed_report, status, packed_remarks)
  local request = read_request(packed_request)
  local said, has_setbacks, timings, number = report.read(packed_report)
  local due_before = call.due --[[@as number]]
  local is_upkeep_due = call.now >= due_before or due_before > call.now + MAX_UPKEEP_INTERVAL
  key_types.check_busy_keys(call)
  if has_setbacks or is_upkeep_due or call.optional.followups then
    key_types.check_other_keys(call)
  end

  local held, is_new = lease.renew(call, request)
  if packed_remarks then
    remarks.apply(call, request.worker, packed_remarks)
  end
  local unstarted = report.apply(call, held, said)
  local reply = {} ---@type any it gets the rare fields of a jobq.SyncReply
  if unstarted > 1 then
    fetch.count_returned(call, unstarted)
  end
  if request.throttle then
    limits.throttle(call, request.throttle)
  end
  if is_upkeep_due or call.now >= call.due then
    upkeep.run(call, request, reply)
  end
  local ids, details
  if request.want and (number <= held.high or ready.may_have_any(call)) then
    ids, details = claim(call, held, request, number, reply)
  end
  if request.leaving then
    leave(call, held)
  else
    if not request.renewing and request.shared ~= (held.shared or false) then
      held.shared = request.shared
    end
    lease.write(held)
    if status and status ~= "" then
      lease.write_status(call, request.worker, status)
    end
  end
  if is_new or is_upkeep_due or request.asks_born then
    reply.born = meta.born(call)
  end
  if request.unblock then
    unblock(call, request.worker)
  end
  if timings then
    add_timings(call, timings)
  end
  local count, wait = look_ahead(call, request, reply, due_before, ids)
  if call.hooks.synced then
    call:notify("synced", request, reply, count)
  end
  local claims, claim_values = report.answer(call, held, said)
  local start = struct.pack(REPLY_START, LIST, FIXED_VALUES + claim_values, FLOAT, call.now, WHOLE, count, FLOAT, wait)
  local rare = next(reply) and cmsgpack.pack(reply) or values.FALSE
  return start .. (ids or values.FALSE) .. rare .. (details or values.FALSE) .. claims
end

return { mode = "change", opens = "existing", run = run }
