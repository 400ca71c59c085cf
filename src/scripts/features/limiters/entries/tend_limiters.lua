-- Takes in what a worker has learned for the limiters, does what is due by the clock, and hands out probes.
-- It can be sent twice. Returns a jobq.TendReply.
local desk = require("features.limiters.desk")
local gates = require("features.limiters.gates")
local grants = require("features.limiters.grants")
local protocol = require("jobq.protocol.limiters")
local turns = require("features.limiters.turns")
local waiters = require("features.limiters.waiters")

local SUBJECT, VERDICT = protocol.SUBJECT, protocol.VERDICT
local MAX_DUE = 100
local RECHECK = 1000000 -- A waiter's probe is repeated after this long.
local LONGEST_OFFER = 10000000 -- for a job that has started, or whose partition cannot be reached
local LONGEST_STALL = 30000000 -- The job may be behind others for a reason that the rest of its lane does not share.

---@param at jobq.script.Desk
---@param id string
---@param verdict string
local function judge_grant(at, id, verdict)
  local grant = grants.get(at, id)
  if not grant then
    return
  end
  -- After an outage every lease has ended, so a silent worker gets until the next probe to come back.
  if verdict == VERDICT.gone or verdict == VERDICT.silent and grant.is_doubted then
    grants.release(at, id)
  else
    grant.is_doubted = verdict == VERDICT.silent or nil
    grants.save(at, id, grant)
  end
end

---@param at jobq.script.Desk
---@param probe jobq.Probe
local function take_verdict(at, probe)
  local kind, id = probe.subject:sub(1, 1), probe.subject:sub(2)
  if kind == SUBJECT.grant then
    return judge_grant(at, id, probe.verdict)
  end
  local waiter = waiters.get(at, id)
  if not waiter or waiter.version ~= probe.version then
    return
  elseif probe.verdict == VERDICT.gone or not waiter.is_offered then
    waiters.remove(at, id)
  elseif probe.verdict == VERDICT.halted or at.now > waiter.version + (waiter.patience or 0) then
    waiters.lapse(at, waiter)
  end
end

--- A waiter with no offer is probed again if it is still the first of a line.
---@param at jobq.script.Desk
---@param subject string
---@return jobq.Probe?
local function probe_waiter(at, subject)
  local waiter = waiters.get(at, subject:sub(2))
  desk.unplan(at, subject)
  if not waiter then
    return nil
  elseif not waiter.is_offered then
    for id in next, waiter.lines do
      gates.stir(at, gates.get(at, { gate = id }))
    end
  else
    local age = at.now - waiter.version
    if age > (waiter.patience or 0) + (waiter.has_lapsed and LONGEST_STALL or LONGEST_OFFER) then
      waiters.remove(at, waiter.token)
      return nil
    end
    desk.plan(at, subject, at.now + math.max(RECHECK, waiter.has_lapsed and math.floor(age / 4) or 0))
  end
  return { subject = subject, run = waiter.run, wakes = waiter.is_offered, version = waiter.version }
end

---@param at jobq.script.Desk
---@param subject string
---@return jobq.Probe?
local function probe_grant(at, subject)
  local grant = grants.get(at, subject:sub(2))
  if not grant then
    return desk.unplan(at, subject)
  end
  desk.plan(at, subject, at.now + grant.interval)
  return { subject = subject, run = grant.run, is_doubted = grant.is_doubted }
end

--- Lines move first, so that the offers which that makes go out with this call.
---@param at jobq.script.Desk
---@return jobq.Probe[]
local function take_due(at)
  for _, subject in ipairs(desk.due(at, MAX_DUE)) do
    if subject:sub(1, 1) == SUBJECT.gate then
      desk.unplan(at, subject)
      gates.stir(at, gates.get(at, { gate = subject:sub(2) }))
    end
  end
  turns.advance(at)
  local probes = {}
  for _, subject in ipairs(desk.due(at, MAX_DUE)) do
    local kind = subject:sub(1, 1)
    if kind ~= SUBJECT.gate then
      probes[#probes + 1] = (kind == SUBJECT.grant and probe_grant or probe_waiter)(at, subject)
    end
  end
  return probes
end

---@param call jobq.script.Call
---@param packed string a jobq.TendRequest
---@return string
local function run(call, packed)
  local at, request, unknown = desk.open(call), cmsgpack.unpack(packed), {}
  for _, id in ipairs(request.released) do
    grants.release(at, id)
  end
  for _, probe in ipairs(request.verdicts) do
    take_verdict(at, probe)
  end
  for _, token in ipairs(request.withdrawn) do
    waiters.remove(at, token)
  end
  for _, token in ipairs(request.audited) do
    unknown[#unknown + 1] = redis.call("HEXISTS", at.base .. "waiters", token) == 0 and token or nil
  end
  local probes = take_due(at)
  return cmsgpack.pack({ probes = probes, unknown = unknown, wait = turns.finish(at) or nil })
end

return { mode = "change", opens = "nothing", run = run }
