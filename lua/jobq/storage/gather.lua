-- Automatic pipelining: the enqueues that one nginx worker's requests make on a partition share script calls.
-- A timer sends them at the end of the event loop's turn, and what comes meanwhile goes with the next call.
local TimerTask = require("jobq.runtime.timer_task")
local core = require("jobq.core")
local semaphore = require("ngx.semaphore")
local status = require("jobq.storage.status")

local CALLS_PER_TIMER = 200
local CROWD = 20 -- the smallest part worth a call
local SLACK = 0.05 -- after a caller's deadline, for the timer to give it a better answer than "unknown"
local MAX_SPARE_BELLS = 1024

-- Each semaphore has a finalizer, which is dear to make and collect once a request. These have been rung and heard.
local spare_bells = {}

---@class jobq.Ticket
---@field wire string
---@field deadline number
---@field bell table
---@field sent? boolean
---@field over? boolean answered, or its caller has gone
---@field letter? string
---@field message? string
---@field code? string

---@class jobq.Gathering
---@field router jobq.Router
---@field partition jobq.Partition
---@field tickets jobq.Ticket[] not sent yet, oldest first
---@field timer_task jobq.TimerTask
local Gathering = {}
Gathering.__index = Gathering

---@param ticket jobq.Ticket
---@param letter? string
---@param message? string
---@param code? string
local function answer(ticket, letter, message, code)
  if not ticket.over then
    ticket.over, ticket.letter, ticket.message, ticket.code = true, letter, message, code
    ticket.bell:post(1)
  end
end

--- Takes the tickets for one call. A crowd is sent in halves, so that Redis works on one while nginx answers the other.
---@param answered integer the tickets of the call before
---@return jobq.Ticket[] taken
---@return jobq.Request?
function Gathering:take(answered)
  local taken, wires, rest = {}, {}, {}
  for _, ticket in ipairs(self.tickets) do
    if not ticket.over then
      taken[#taken + 1], wires[#wires + 1] = ticket, ticket.wire
    end
  end
  self.tickets = rest
  if not taken[1] then
    return taken
  end
  for i = math.max(math.ceil((#wires + answered) / 2), CROWD) + 1, #wires do
    wires[i] = nil
  end
  local request, last = self.partition:slice(wires, 1)
  for i = 1, #taken do
    if i > last then
      rest[i - last], taken[i] = taken[i], nil
    else
      taken[i].sent = true
    end
  end
  return taken, request
end

---@param tickets jobq.Ticket[]
---@return number? deadline of the first caller that is still waiting
local function earliest(tickets)
  local deadline
  for _, ticket in ipairs(tickets) do
    deadline = not ticket.over and math.min(deadline or math.huge, ticket.deadline) or deadline
  end
  return deadline
end

--- Each caller gets all of its own time. A call that may have been applied has to be repeated as it is, for its
--- receipt. One that certainly was not is taken apart, so that no job goes out after its caller heard "unavailable".
---@param tickets jobq.Ticket[]
---@param request jobq.Request
function Gathering:deliver(tickets, request)
  local router, uncertain, deadline = self.router, false, earliest(tickets)
  while deadline do
    local flight = router:begin(request, deadline)
    flight.uncertain = uncertain
    local replies, message, code = router:finish(flight)
    local passing, waiting = not replies and flight.failure.passing, {}
    for i, ticket in ipairs(tickets) do
      if replies then
        answer(ticket, status.letter(replies[1], i), replies.unconfirmed)
      elseif not passing or ticket.deadline <= math.max(deadline, core.now()) + SLACK then
        answer(ticket, nil, message, code)
      elseif code ~= "unknown" then
        ticket.sent, waiting[#waiting + 1] = false, ticket
      end
    end
    for i, ticket in ipairs(waiting) do
      table.insert(self.tickets, i, ticket)
    end
    uncertain = code == "unknown"
    deadline = uncertain and earliest(tickets) or nil
  end
end

---@return boolean more
function Gathering:flush()
  local answered = 0
  for _ = 1, CALLS_PER_TIMER do
    local tickets, request = self:take(answered)
    if not request then
      return false
    end
    self:deliver(tickets, request)
    answered = #tickets
  end
  return true
end

---@param router jobq.Router
---@param partition jobq.Partition|{gathering?: jobq.Gathering}
---@return jobq.Gathering
local function gathering_of(router, partition)
  if not partition.gathering then
    local self = setmetatable({ router = router, partition = partition, tickets = {} }, Gathering)
    self.timer_task = TimerTask.new(function()
      return self:flush()
    end)
    partition.gathering = self
  end
  return partition.gathering
end

---@param router jobq.Router
---@param partition jobq.Partition
---@param wire string
---@param deadline number
---@param send_alone function takes the same arguments, for when nginx has no timer to spare
---@return string? letter
---@return string? message
---@return string? code
return function(router, partition, wire, deadline, send_alone)
  local gathering = gathering_of(router, partition)
  local bell = table.remove(spare_bells) or semaphore.new()
  local ticket = { wire = wire, deadline = deadline, bell = bell, sent = false, over = false, letter = nil, code = nil }
  table.insert(gathering.tickets, ticket)
  local served = gathering.timer_task:start()
  while served and not ticket.over do
    local left = deadline + (ticket.sent and SLACK or 0) - core.now()
    if left <= 0 then
      local unknown = "no answer from Redis within the timeout (the request may have been applied)"
      local unsent = "no answer from Redis to earlier requests within the timeout"
      answer(ticket, nil, ticket.sent and unknown or unsent, ticket.sent and "unknown" or "unavailable")
    elseif ticket.bell:wait(math.max(math.min(left, 2 * TimerTask.START_WITHIN), 0.001)) then
      spare_bells[math.min(#spare_bells + 1, MAX_SPARE_BELLS)] = ticket.bell
    else
      served = ticket.over or ticket.sent or gathering.timer_task.running == true
    end
  end
  if not ticket.over then
    ticket.over = true
    for i, other in ipairs(gathering.tickets) do
      if other == ticket then
        table.remove(gathering.tickets, i)
        break
      end
    end
    return send_alone(router, partition, wire, deadline)
  end
  return ticket.letter, ticket.message, ticket.code
end
