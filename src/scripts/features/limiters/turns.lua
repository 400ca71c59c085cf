-- Decides whose turn it is.
--
-- A waiter stands at the first gate that holds it up. When another then does, it keeps its place at the narrower gates
-- and gives up the wider. So jobs for a full host leave an API key's line to the others, and a job at the head of its
-- host's line keeps that slot while it waits for the key. Every line is in the order of the same numbers, and a waiter
-- holds nothing, so the oldest is first wherever it stands and there is no deadlock.
local SUBJECT = require("jobq.protocol.limiters").SUBJECT
local desk = require("features.limiters.desk")
local gates = require("features.limiters.gates")
local lines = require("features.limiters.lines")
local waiters = require("features.limiters.waiters")

local turns = {}

local MAX_STEPS = 100 -- in one call
local CHECK_HEAD = 2000000 -- The first in a line is asked this often whether its job still waits.

--- Returns the position of the first want that cannot be granted.
---@param at jobq.script.Desk
---@param wants jobq.Want[]
---@param number number it gives way to the lower ones
---@param heeds_offers boolean
---@param lane? string its own, in which it gives way even while that is stalled
---@return integer?
function turns.find_obstacle(at, wants, number, heeds_offers, lane)
  for i, want in ipairs(wants) do
    if not gates.has_room(at, want, heeds_offers) then
      return i
    end
    local gate = gates.get(at, want)
    local _, first = lines.first(at, gate)
    local own_first = lane and select(2, lines.first(at, gate, lane))
    if math.min(first or number, own_first or number) < number then
      return i
    end
  end
end

--- Deals with the first in a gate's line.
---@param at jobq.script.Desk
---@param gate jobq.script.Gate
---@return number? time when to look at the gate again, unless something stirs it
local function advance(at, gate)
  local token, _, lane = lines.first(at, gate)
  if not lane then
    return nil
  end
  local waiter = token and waiters.get(at, token)
  if not (waiter and waiter.lines[gate.id]) then -- Redis has evicted a key.
    return lines.remove(at, gate, { token = token or "", lane = lane })
  end
  local position = turns.find_obstacle(at, waiter.wants, waiter.number, true)
  if not position then
    return waiters.offer(at, waiter)
  end
  local want = waiter.wants[position]
  if not waiter.lines[want.gate] then
    waiters.join(at, waiter, want)
  end
  waiters.leave(at, waiter, position + 1)
  waiters.save(at, waiter)
  desk.plan_once(at, SUBJECT.waiter .. waiter.token, at.now + CHECK_HEAD)
  return want.gate == gate.id and gates.opens_at(at, want) or nil
end

--- Moves the lines that were stirred. What is left over is due at once.
---@param at jobq.script.Desk
function turns.advance(at)
  local stirred, times, step = at.stirred, {}, 1
  while stirred[step] do
    local gate = stirred[step]
    gate.is_stirred = false
    times[gate.id] = step > MAX_STEPS and at.now or advance(at, gate) or false
    step = step + 1
  end
  at.stirred = {}
  for id, time in next, times do
    if time then
      desk.plan(at, SUBJECT.gate .. id, time)
    else
      desk.unplan(at, SUBJECT.gate .. id)
    end
  end
end

--- Ends a call that has changed anything.
---@param at jobq.script.Desk
---@return number|false wait microseconds until a worker has to tend the limiters
function turns.finish(at)
  turns.advance(at)
  for id, gate in next, at.gates do
    if gate.counts.waiting == 0 and gate.waiting_before > 0 then
      desk.unplan(at, SUBJECT.gate .. id)
    end
  end
  gates.flush(at)
  return desk.close(at)
end

return turns
