-- What runs have been granted. The hash `grants` has those that hold slots. Their runs are probed from time to time,
-- so that slots come back without a word from a worker that has died.
local SUBJECT = require("jobq.protocol.limiters").SUBJECT
local desk = require("features.limiters.desk")
local gates = require("features.limiters.gates")

local grants = {}

local MARGIN_SHARE, MAX_MARGIN = 0.01, 1000000
local PROBES_PER_LEASE = 5

---@class jobq.script.Grant
---@field run jobq.RunAddress
---@field wants jobq.Want[]
---@field interval number microseconds between two probes
---@field is_doubted? boolean

---@param at jobq.script.Desk
---@param id string
---@return jobq.script.Grant?
function grants.get(at, id)
  local packed = redis.call("HGET", at.base .. "grants", id)
  return packed and cmsgpack.unpack(packed) or nil
end

---@param at jobq.script.Desk
---@param id string
---@param grant jobq.script.Grant
function grants.save(at, id, grant)
  redis.call("HSET", at.base .. "grants", id, cmsgpack.pack(grant))
end

--- A handler hears of its grant a little later, so a cost counts against a rate for a margin longer.
---@param at jobq.script.Desk
---@param request jobq.AcquireRequest
---@return number margin the least of those, in microseconds
function grants.add(at, request)
  local holds, least = false, math.huge
  for _, want in ipairs(request.wants) do
    if want.per then
      local margin = math.max(math.min(want.per * MARGIN_SHARE, MAX_MARGIN), request.margin)
      gates.spend(at, want, request.grant, at.now + want.per + margin)
      least = math.min(least, margin)
    end
    holds = holds or want.concurrency ~= nil
    desk.count(at, "granted", want.name, want.cost)
  end
  if holds then
    local interval = math.floor(request.lease / PROBES_PER_LEASE)
    gates.count(at, request.wants, "held", 1)
    grants.save(at, request.grant, { run = request.run, wants = request.wants, interval = interval })
    desk.plan(at, SUBJECT.grant .. request.grant, at.now + interval)
  end
  return least
end

--- Gives a grant's slots back, unless that has been done.
---@param at jobq.script.Desk
---@param id string
---@return boolean was_held
function grants.release(at, id)
  local grant = grants.get(at, id)
  if grant then
    redis.call("HDEL", at.base .. "grants", id)
    desk.unplan(at, SUBJECT.grant .. id)
    gates.count(at, grant.wants, "held", -1)
  end
  return grant ~= nil
end

--- Takes back what an earlier sending of a request was granted, whose answer was lost or came too late.
---@param at jobq.script.Desk
---@param request jobq.AcquireRequest
---@return boolean was_granted
function grants.revoke(at, request)
  local was_granted = grants.release(at, request.grant)
  for _, want in ipairs(request.wants) do
    was_granted = want.per and gates.refund(at, want, request.grant) or was_granted
  end
  for _, want in ipairs(was_granted and request.wants or {}) do
    desk.count(at, "granted", want.name, -want.cost)
  end
  return was_granted
end

return grants
