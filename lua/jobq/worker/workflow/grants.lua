-- Gets a running job its grants from the limiters.
local core = require("jobq.core")
local home = require("jobq.queue.limiters.home")
local outcome = require("jobq.worker.outcome")

local LEAST_MARGIN, MARGIN_DECAY = 0.002, 0.98
local MOST_GROWTH = 8 -- A grant counts against a rate for its margin longer, so one slow answer must not set that.

---@class jobq.Grants
---@field context jobq.Context
---@field entry jobq.Entry
---@field ticket? jobq.Ticket
local Grants = {}
Grants.__index = Grants

---@param context jobq.Context
---@param entry jobq.Entry
---@return jobq.Grants
function Grants.new(context, entry)
  local ticket = entry.job._ticket and core.unpack(entry.job._ticket)
  return setmetatable({ context = context, entry = entry, ticket = type(ticket) == "table" and ticket or nil }, Grants)
end

--- A job that has got on has no claim to its old place.
function Grants:drop_ticket()
  self.ticket = nil
end

--- Has the job's partition know limiters, so that the job can wait there and its workers tend them.
---@return string? message
---@return string? code
function Grants:add_feature()
  local source = self.entry.claim.source
  if source.uses_limiters then
    return nil
  end
  local _, message, code = self.context.router:call(source.partition:request("add_feature", { "limiters" }))
  if not code then
    source:note_limiters()
  end
  return message, code == "schema" and "stale" or code
end

--- Asks until the answer is soon enough for every rate, or is to wait.
---@param request jobq.AcquireRequest
---@return jobq.AcquireReply?
---@return string? message
---@return string? code
function Grants:ask(request)
  local router, courier, worker = self.context.router, self.context.courier, self.context.worker
  while true do
    local margin, sent_at = math.max(worker._grant_margin or 0, LEAST_MARGIN), core.now()
    request.margin = math.ceil(margin * 1e6)
    request.released = courier.released[1] and courier:peek_released()
    local call = home.request(router, "acquire", { core.pack(request, "the request") })
    call.confirm = true
    local replies, message, code = router:finish(router:begin(call))
    if not replies or replies.unconfirmed then
      return nil, message or replies and replies.unconfirmed, code or "unconfirmed"
    end
    local reply, seconds = core.unpack(replies[1]), core.now() - sent_at
    courier:expect(reply.wait)
    worker._grant_margin = math.max(margin * MARGIN_DECAY, math.min(2 * seconds, MOST_GROWTH * margin))
    if seconds * 1e6 <= (reply.margin or math.huge) then
      return reply
    end
  end
end

--- Returns the outcome for a job that has to wait, or else the limiter for which it would have to and cannot.
---@param acquired jobq.Acquired[] the last is the call to make. It gets its `grant` first, since an answer can be lost
---@param replayed jobq.Want[]|false|nil
---@return {ending?: jobq.Outcome, obstacle?: string}?
---@return string? message
---@return string? code
function Grants:acquire(acquired, replayed)
  local message, code = self:add_feature()
  if code then
    return nil, message, code
  end
  local entry, identity, ticket, call = self.entry, self.context.identity, self.ticket, acquired[#acquired]
  local address = entry.claim.source.partition.address
  local request = {
    grant = core.token(),
    token = entry.job.idempotency_key,
    run = { address = address, id = entry.id, worker = identity.worker, claim = entry.claim.number },
    lease = math.ceil(identity.lease * 1e6),
    margin = 0,
    wants = call.wants,
    replayed = replayed,
    lane = core.sha1(address .. " " .. (entry.job.group or "")),
    number = ticket and ticket.number,
    patience = ticket and ticket.patience,
    is_early = ticket and #acquired < ticket.calls,
  }
  for _, want in ipairs(call.wants) do
    call.grant = want.concurrency and request.grant or call.grant
  end
  local reply
  reply, message, code = self:ask(request)
  if not reply then
    return nil, message, code
  elseif not reply.obstacle then
    self.ticket = request.is_early and ticket or nil
    return {}
  end
  call.grant = nil
  if replayed == false then
    return { obstacle = reply.obstacle }
  end
  ticket = { token = request.token, number = reply.number, calls = #acquired, name = reply.obstacle }
  ticket.patience = reply.patience
  return { ending = outcome.new({ kind = "suspended", ticket = core.pack(ticket, "the ticket") }) }
end

return Grants
