-- Serving one partition: fetch, read the details, run, trim.
--
-- With fast handlers three claims are in hand: one runs while Redis reads the details of the second and fetches the
-- third, so that neither side waits for the other. If a handler turns out slow, the heartbeat hands the rest back.
local Post = require("jobq.worker.post")
local core = require("jobq.core")
local judge = require("jobq.worker.judge")

local MAX_BATCH = 1000
local BATCH_SECONDS = 0.005 -- of handlers' work
local AHEAD_FROM = 16 -- a batch this large means handlers fast enough to fetch ahead of

---@class jobq.Claim
---@field post jobq.Desk
---@field number integer
---@field ids string[]
---@field details? (table|string)[] lists, or rows
---@field reading? jobq.Pending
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
---@field wary? boolean it has met a repeated id, and leaves the looking to Redis
---@field abandoned? boolean by a burst
local Desk = setmetatable({}, Post)
Desk.__index = Desk

---@param shift jobq.Shift
---@param queue jobq.Turn
---@param number integer
---@param partition jobq.Partition
---@return jobq.Desk
function Desk.new(shift, queue, number, partition)
  local self = Post.new(number, partition, shift.hold, shift.id, shift.worker._lease) --[[@as jobq.Desk]]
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
    if reply[8] and core.repeats(self.claims) then -- Redis has not looked: see src/scripts/shared/index.lua
      self.wary = true
      self.hold:hand_back()
    end
  end
  self.shift:succeed(self, reply[7])
  self:collect()
  return claim
end

--- Takes the replies to a request that was sent before handlers ran. On a failure, gives up what is in hand.
---@param flight jobq.Pending
---@return jobq.Replies?
function Desk:await(flight)
  local router = self.shift.router
  flight.deadline = router:deadline()
  local replies, message, code = router:finish(flight)
  if not replies then
    self.want = 1
    self.hold:hand_back()
    self.shift:fail(self, assert(flight.failure), message or "", code or "")
  end
  return replies
end

--- Sends a step. Returns the function that waits for it, and gives whether it succeeded and the claim.
---@param want number
---@param flags? string
---@return fun(): boolean, jobq.Claim?
function Desk:send(want, flags)
  local step = self:step(math.floor(want), flags or self.wary and "i" or nil, flags and self.hold:timings(self.number))
  local sent_at, flight = core.now(), self.shift.router:begin(step)
  return function()
    local replies = self:await(flight)
    if not replies then
      return false
    end
    self.node = flight.node
    return true, self:take(step, replies[1], sent_at)
  end
end

--- Reports to Redis without fetching.
---@param flags? string
---@return boolean
function Desk:settle(flags)
  return (self:send(0, flags)())
end

--- Asks for a claim's details, unless they came with it.
---@param claim jobq.Claim
function Desk:read(claim)
  if not claim.details then
    local bytes, count = core.read_details(self.partition.keys.details, claim.ids), #claim.ids
    local request = { slot = self.partition.slot, once = true, bytes = bytes, count = count, reads = count }
    request.rows = count > 1 -- a lone job may be huge, and a row is one more copy of it
    claim.reading = self.shift.router:begin(request)
  end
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
  local ok, fetched = self:send(math.min(self.want, most, shift:room()))()
  local current
  while ok and (current or fetched) do
    if current and not current.details then -- first, or the next step would hold up the rest of these reads
      current.details, current.reading = self:await(current.reading), nil
    end
    ok = not current or current.details ~= nil
    local in_hand = (current and #current.ids or 0) + (fetched and #fetched.ids or 0)
    local ahead = ok
      and fetched
      and rounds > 0
      and self.want >= AHEAD_FROM
      and self.hints == "m"
      and not shift:stopping()
    local want = ahead and math.min(self.want, shift:room() - in_hand) or 0
    local await_step = want > 0 and self:send(want)
    if ok and fetched then
      self:read(fetched)
    end
    local whole = ok and (not current or self:run(current))
    current, fetched, rounds = fetched, nil, rounds - 1
    if await_step then
      ok, fetched = await_step()
    end
    ok = ok and whole
  end
  if not ok then
    self.hold:hand_back()
  end
  if current and current.reading and current.reading.connection then
    current.reading.connection:close()
  end
  if self.claims[1] and not self.failing_since then
    self.due = 0
  end
end

return Desk
