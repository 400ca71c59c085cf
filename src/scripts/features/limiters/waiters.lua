-- The jobs that wait, in the hash `waiters` by their tokens. One whose turn has come stands in no line. It has an
-- *offer*: its cost is set aside. That *lapses* if no worker starts the job soon.
local SUBJECT = require("jobq.protocol.limiters").SUBJECT
local desk = require("features.limiters.desk")
local gates = require("features.limiters.gates")
local lines = require("features.limiters.lines")

local waiters = {}

---@class jobq.script.Waiter
---@field token string
---@field number number
---@field run jobq.RunAddress the one that had to wait
---@field wants jobq.Want[] the narrowest limit first
---@field lines table<string, true> the gates at which it stands
---@field version number when it began to wait, or got its offer
---@field lane string
---@field patience? number microseconds for which its offer stands although no worker has started it
---@field is_offered? boolean
---@field has_lapsed? boolean that offer has

---@param at jobq.script.Desk
---@param token string
---@return jobq.script.Waiter?
function waiters.get(at, token)
  if at.waiters[token] == nil then
    local packed = redis.call("HGET", at.base .. "waiters", token)
    at.waiters[token] = packed and cmsgpack.unpack(packed)
  end
  return at.waiters[token] or nil
end

---@param at jobq.script.Desk
---@param waiter jobq.script.Waiter
function waiters.save(at, waiter)
  at.waiters[waiter.token] = waiter
  redis.call("HSET", at.base .. "waiters", waiter.token, cmsgpack.pack(waiter))
end

--- The caller saves the waiter after this, and after `leave`.
---@param at jobq.script.Desk
---@param waiter jobq.script.Waiter
---@param want jobq.Want
function waiters.join(at, waiter, want)
  waiter.lines[want.gate] = true
  lines.add(at, gates.get(at, want), waiter)
end

--- Takes a waiter out of the lines of its wants, from one position on.
---@param at jobq.script.Desk
---@param waiter jobq.script.Waiter
---@param first integer
function waiters.leave(at, waiter, first)
  for i = first, #waiter.wants do
    local want = waiter.wants[i]
    if waiter.lines[want.gate] then
      waiter.lines[want.gate] = nil
      lines.remove(at, gates.get(at, want), waiter)
    end
  end
end

--- Adds a waiter that stands at one of its gates, or else has an offer.
---@param at jobq.script.Desk
---@param waiter jobq.script.Waiter
---@param want? jobq.Want
function waiters.add(at, waiter, want)
  gates.count(at, waiter.wants, "waiting", 1)
  if want then
    waiters.join(at, waiter, want)
    waiters.save(at, waiter)
  else
    waiters.offer(at, waiter)
  end
end

--- Sets a waiter's cost aside, and has a worker wake it.
---@param at jobq.script.Desk
---@param waiter jobq.script.Waiter
function waiters.offer(at, waiter)
  waiters.leave(at, waiter, 1)
  gates.count(at, waiter.wants, "offered", 1)
  waiter.is_offered = true
  waiter.has_lapsed = nil
  waiter.version = at.now
  waiters.save(at, waiter)
  desk.plan(at, SUBJECT.waiter .. waiter.token, math.min(waiter.number, at.now)) -- They are woken in their order.
end

--- Lets others have what was set aside for a waiter.
---@param at jobq.script.Desk
---@param waiter jobq.script.Waiter
function waiters.lapse(at, waiter)
  if waiter.is_offered and not waiter.has_lapsed then
    waiter.has_lapsed = true
    gates.count(at, waiter.wants, "offered", -1)
    lines.stall(at, waiter, 1)
    waiters.save(at, waiter)
  end
end

---@param at jobq.script.Desk
---@param token string
---@return jobq.script.Waiter? removed
function waiters.remove(at, token)
  local waiter = waiters.get(at, token)
  if waiter then
    waiters.leave(at, waiter, 1)
    if waiter.has_lapsed then
      lines.stall(at, waiter, -1)
    elseif waiter.is_offered then
      gates.count(at, waiter.wants, "offered", -1)
    end
    gates.count(at, waiter.wants, "waiting", -1)
    redis.call("HDEL", at.base .. "waiters", token)
    desk.unplan(at, SUBJECT.waiter .. token)
    at.waiters[token] = false
  end
  return waiter
end

return waiters
