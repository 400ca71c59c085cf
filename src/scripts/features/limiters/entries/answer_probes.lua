-- Answers the limiters' probes for this partition's jobs, and wakes those whose turn has come. It can be sent twice.
-- Returns a verdict's letter for each.
local blocked = require("store.blocked")
local jobs = require("store.jobs")
local key_types = require("store.key_types")
local lease = require("store.lease")
local limited = require("features.limiters.limited")
local limits = require("store.limits")
local protocol = require("jobq.protocol.limiters")
local ready = require("store.ready")
local running = require("store.running")
local wake = require("transitions.wake")

local VERDICT = protocol.VERDICT
local UNFETCHED_LIFE = "10000"

--- A run that was cancelled keeps its slots until it stops.
---@param call jobq.script.Call
---@param run jobq.RunAddress
---@return string
local function judge_run(call, run)
  if running.holder(call, run.id) ~= lease.holder(run.worker, run.claim) then
    return VERDICT.gone
  end
  return lease.is_live(call, run.worker) and VERDICT.alive or VERDICT.silent
end

---@param call jobq.script.Call
---@return boolean
local function is_halted(call)
  local has_workers = lease.count_live(call) > 0
  return not has_workers or call.settings.paused ~= nil or (call.settings.throttled or 0) > call.now
end

--- Tells whether a job that is woken now will have to wait for a worker. The string `unfetched` has one that did.
---@param call jobq.script.Call
---@return boolean
local function is_slow(call)
  local id = redis.call("GET", call.keys.base .. "unfetched")
  local is_still_ready = id and limited.token_of(jobs.live(call, id)) and not running.holder(call, id)
  return is_still_ready and not blocked.has(call, id) or limits.wait(call) > 0 and call.settings.rate ~= nil
end

--- Judges a job that was woken a while ago, and is still ready.
---@param call jobq.script.Call
---@param id string
---@return string
local function judge_unfetched(call, id)
  if is_halted(call) then
    return VERDICT.halted
  elseif ready.available(call) > 0 then -- Otherwise only its own limits hold it back.
    redis.call("SET", call.keys.base .. "unfetched", id, "PX", UNFETCHED_LIFE)
  end
  return VERDICT.idle
end

---@param call jobq.script.Call
---@param probe jobq.Probe
---@param woken jobq.script.Job[] gets its job, if that is to go on
---@return string
local function judge_waiter(call, probe, woken)
  local id, token = probe.run.id, probe.subject:sub(2)
  local job = jobs.own(jobs.live(call, id))
  local member, has_ticket = token .. id, limited.token_of(job) == token
  if job and has_ticket and blocked.has(call, id) then
    if probe.wakes and redis.call("ZREM", limited.key(call), member) == 1 then
      woken[#woken + 1] = job
    end
    return probe.wakes and (is_halted(call) and VERDICT.halted or is_slow(call) and VERDICT.idle) or VERDICT.alive
  end
  redis.call("ZREM", limited.key(call), member)
  if job and judge_run(call, probe.run) == VERDICT.alive then -- Its worker has yet to report that it waits.
    jobs.set(call, job, { called = probe.wakes and token or nil })
    return VERDICT.alive
  elseif has_ticket and running.holder(call, id) then
    return VERDICT.alive
  end
  return has_ticket and judge_unfetched(call, id) or VERDICT.gone
end

---@param call jobq.script.Call
---@param packed string a list of jobq.Probe
---@return string
local function run(call, packed)
  key_types.check(call)
  local verdicts, woken = {}, {}
  for i, probe in ipairs(cmsgpack.unpack(packed)) do
    local is_grant = probe.subject:sub(1, 1) == protocol.SUBJECT.grant
    verdicts[i] = is_grant and judge_run(call, probe.run) or judge_waiter(call, probe, woken)
  end
  wake.blocked(call, woken)
  return table.concat(verdicts)
end

return { mode = "change", opens = "existing", run = run }
