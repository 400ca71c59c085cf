-- Serving one partition: fetch, read the details, run, trim.
--
-- With fast handlers three claims are in hand: one runs while Redis reads the details of the second and fetches the
-- third. If a handler turns out slow, the heartbeat hands the rest back.
local Post = require("jobq.worker.post")
local core = require("jobq.core")
local judge = require("jobq.worker.judge")

local MAX_BATCH = 500
local BATCH_SECONDS = 0.005 -- of handlers' work
local AHEAD_FROM = 16 -- a batch this large means handlers fast enough to fetch ahead of

---@class jobq.Claim
---@field post jobq.Desk
---@field number integer
---@field ids string[]
---@field details? table[]
---@field clock number Redis's time minus the monotonic clock
---@field fetched_at number
---@field judged? table<integer, {job: table, outcome: jobq.Outcome}>

---@class jobq.Desk: jobq.Post
---@field shift jobq.Shift
---@field queue jobq.Turn
---@field claims jobq.Claim[] not settled yet
---@field want integer
---@field hints string from the last step
---@field node? jobq.Node of the last step
---@field wake jobq.Bell
---@field peek jobq.Bell
---@field abandoned? boolean by a burst
local Desk = setmetatable({}, Post)
Desk.__index = Desk

---@param shift jobq.Shift
---@param queue jobq.Turn
---@param number integer
---@param shard jobq.Shard
---@return jobq.Desk
function Desk.new(shift, queue, number, shard)
  local self = Post.new(number, shard, shift.hold, shift.id, shift.worker._lease) --[[@as jobq.Desk]]
  self.shift, self.queue, self.claims, self.want, self.hints = shift, queue, {}, 1, ""
  return setmetatable(self, Desk)
end

--- Lets go of the claims that Redis has settled.
function Desk:collect()
  local open = {}
  for _, claim in ipairs(self.claims) do
    local verdicts = self.hold:collect(claim.number)
    if not verdicts then
      open[#open + 1] = claim
    elseif claim.judged or verdicts:find("[m!]") then
      self.hold:working(true) -- listeners can be slow too
      judge.conclude(self.shift.worker, claim, verdicts)
      self.hold:working(false)
    end
  end
  self.claims = open
end

---@param step jobq.Step
---@param reply table
---@param sent_at number
---@return jobq.Claim?
function Desk:take(step, reply, sent_at)
  local ids, now, claim = core.unpack(reply[1]), core.now(), nil
  self:succeed(step, reply)
  self.hints = reply[3]
  self.due = (ids[1] or self.hints:find("m")) and 0 or now + reply[4] / 1e6
  if step.number > 0 and self.hold:add(step.number, self.number, #ids) then
    claim = { post = self, number = step.number, ids = ids, details = reply[2] or nil, fetched_at = sent_at }
    claim.clock = reply[5] / 1e6 - now
    table.insert(self.claims, claim)
  end
  self.shift:succeed(self, reply[7])
  self:collect()
  return claim
end

--- Sends one pipeline: the reads of a claim's details, then a step. Returns the function that takes the replies.
---@param unread jobq.Claim?
---@param step jobq.Step?
---@return fun(): boolean, jobq.Claim?
function Desk:send(unread, step)
  local router, sent_at = self.shift.router, core.now()
  local request = step --[[@as jobq.Request]]
  if unread then
    local bytes, reads = core.read_details(self.shard.keys.details, unread.ids), #unread.ids
    request = { slot = self.shard.slot, once = true, reads = reads, script = step and step.script, bytes = bytes }
    request.bytes, request.count = step and bytes .. step.bytes or bytes, reads + (step and 1 or 0)
  end
  local flight = router:begin(request)
  return function()
    flight.deadline = router:deadline() -- handlers have run since
    local replies, message, code = router:finish(flight)
    if not replies then
      self.hold:hand_back()
      self.shift:fail(self, flight.failure --[[@as jobq.Failure]], message or "", code or "")
      return false
    end
    self.node = flight.node
    if unread then
      unread.details = replies
    end
    return true, step and self:take(step, replies[#replies], sent_at)
  end
end

--- Reports to Redis without fetching.
---@param flags? string
---@return boolean
function Desk:settle(flags)
  return (self:send(nil, self:step(0, flags, flags and self.hold:timings(self.number)))())
end

---@param claim jobq.Claim
---@return boolean whole
function Desk:run(claim)
  if core.now() - claim.fetched_at > self.lease then -- the details may be those of somebody else's copy by now
    self.hold:hand_back()
  end
  local ran, whole, seconds = self.shift:run(claim)
  local fitting = whole and math.floor(BATCH_SECONDS * ran / math.max(seconds, 1e-9)) or 1
  self.want = math.max(math.min(fitting, math.max(self.want, 4 * ran), MAX_BATCH), 1)
  claim.details = nil
  return whole
end

--- Runs jobs for as long as it may fetch ahead. The last ones are trimmed by the next step.
---@param most number jobs in one fetch
---@param rounds number of fetching ahead
function Desk:serve(most, rounds)
  local shift = self.shift
  if self.claims[1] and next(shift.worker._listeners) and (self.want == 1 or self.hints:find("s")) then
    self:settle() -- so that a slow listener does not hold up a job just fetched
  end
  local ok, fetched = self:send(nil, self:step(math.floor(math.min(self.want, most, shift:room()))))()
  local loaded
  while ok and (loaded or fetched) do
    if not loaded and fetched and fetched.details then
      loaded, fetched = fetched, nil
    end
    local in_hand = (loaded and #loaded.ids or 0) + (fetched and #fetched.ids or 0)
    local ahead = rounds > 0 and self.want >= AHEAD_FROM and self.hints == "m" and not shift:stopping()
    local want = ahead and math.floor(math.min(self.want, shift:room() - in_hand)) or 0
    local unread = fetched and not fetched.details and fetched or nil
    local receive = (unread or want > 0) and self:send(unread, want > 0 and self:step(want) or nil)
    local whole, following = not loaded or self:run(loaded), nil
    if receive then
      ok, following = receive()
    end
    if not whole then
      self.hold:hand_back()
      break
    end
    loaded, fetched, rounds = fetched, following, rounds - 1
  end
  if self.claims[1] and not self.failing_since then
    self.due = 0
  end
end

return Desk
