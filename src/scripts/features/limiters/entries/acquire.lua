-- Grants all that a run wants, or puts its job in line. It can be sent twice. Returns a jobq.AcquireReply.
local desk = require("features.limiters.desk")
local grants = require("features.limiters.grants")
local turns = require("features.limiters.turns")
local waiters = require("features.limiters.waiters")

local LONG_PATIENCE, MOST_PATIENCE = 60e6, 3600e6

--- Keeps the rest of an offer for the later calls of a replay.
---@param at jobq.script.Desk
---@param waiter jobq.script.Waiter
---@param taken jobq.Want[]
local function offer_rest(at, waiter, taken)
  local costs, rest = {}, {}
  for _, want in ipairs(taken) do
    costs[want.gate] = want.cost
  end
  for _, want in ipairs(waiter.wants) do
    want.cost = want.cost - (costs[want.gate] or 0)
    rest[#rest + 1] = want.cost > 0 and want or nil
  end
  if rest[1] then
    waiter.wants = rest
    waiters.add(at, waiter)
  end
end

--- Puts a job in line. Those before it may all get offers now, and leave room for it too.
---@param at jobq.script.Desk
---@param request jobq.AcquireRequest
---@param number number
---@param obstacle jobq.Want
---@return boolean must_wait
local function wait_in_line(at, request, number, obstacle)
  local waiter = { token = request.token, number = number, run = request.run, lines = {}, version = at.now }
  waiter.lane = request.lane
  waiter.patience = request.patience
  waiter.wants = request.replayed or request.wants
  waiters.add(at, waiter, obstacle)
  turns.advance(at)
  if waiter.is_offered then
    waiters.remove(at, request.token)
    return false
  end
  desk.count(at, "waits", obstacle.name, 1)
  return true
end

--- Returns how long a job's next offer is to stand. One that has come too late for an offer gets twice the time that it
--- took, so that a busy queue does not starve.
---@param at jobq.script.Desk
---@param request jobq.AcquireRequest
---@param waiter? jobq.script.Waiter
---@return number?
local function next_patience(at, request, waiter)
  local patience = request.patience
  if waiter and waiter.has_lapsed then
    patience = math.max(2 * (at.now - waiter.version), patience or 0)
  elseif request.number and not waiter then -- It has taken so long that its lapse was forgotten.
    patience = math.max(LONG_PATIENCE, 2 * (patience or 0))
  end
  return patience and math.min(patience, MOST_PATIENCE)
end

--- A job that has been woken gives way to no offer, since its own may have lapsed while it waited for a worker.
---@param at jobq.script.Desk
---@param request jobq.AcquireRequest
---@return jobq.AcquireReply
local function decide(at, request)
  local is_repeated = grants.revoke(at, request)
  local waiter = waiters.remove(at, request.token)
  local is_offered = waiter and waiter.is_offered
  local number = waiter and waiter.number or request.number or at.now
  local is_called = is_repeated or is_offered
  local heeds_offers = not (is_called or request.number)
  local position = turns.find_obstacle(at, request.wants, is_called and 0 or number, heeds_offers, request.lane)
  local obstacle = position and request.wants[position]
  request.patience = next_patience(at, request, waiter)
  if obstacle and (request.replayed == false or wait_in_line(at, request, number, obstacle)) then
    return { obstacle = obstacle.name, number = number, patience = request.patience }
  elseif waiter and is_offered and request.is_early and not obstacle then
    offer_rest(at, waiter, request.wants)
  end
  local margin = grants.add(at, request)
  return { margin = margin < math.huge and margin or nil }
end

---@param call jobq.script.Call
---@param packed string a jobq.AcquireRequest
---@return string
local function run(call, packed)
  local at, request = desk.open(call), cmsgpack.unpack(packed)
  for _, id in ipairs(request.released or {}) do
    grants.release(at, id)
  end
  local reply = decide(at, request)
  reply.wait = turns.finish(at) or nil
  return cmsgpack.pack(reply)
end

return { mode = "change", opens = "nothing", run = run }
