-- Grants all that a run wants, or puts its job in line. It can be sent twice. Returns a jobq.AcquireReply.
local desk = require("features.limiters.desk")
local grants = require("features.limiters.grants")
local turns = require("features.limiters.turns")
local waiters = require("features.limiters.waiters")

---@class jobq.AcquireRequest
---@field grant string an id for what it gets
---@field token string
---@field run jobq.RunAddress
---@field lease number microseconds
---@field margin number microseconds in which the handler will have the answer
---@field wants jobq.Want[]
---@field replayed? jobq.Want[]|false with those of the run's earlier calls, if any; false if it cannot have all that
---@field number? number that of its ticket
---@field is_early? boolean it is a replay, and the call that waited is yet to come
---@field released? string[] grants that its worker gives back

---@class jobq.AcquireReply
---@field wait? number microseconds until a worker has to tend the limiters
---@field margin? number of a grant that counts against a rate: the microseconds in which it has to be used
---@field obstacle? string the limiter that holds the job up
---@field number? number the job's place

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
  local position = turns.find_obstacle(at, request.wants, is_called and 0 or number, not (is_called or request.number))
  local obstacle = position and request.wants[position]
  if obstacle and (request.replayed == false or wait_in_line(at, request, number, obstacle)) then
    return { obstacle = obstacle.name, number = number }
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
