-- Carries word between the limiters and the partitions of their jobs: releases, probes and verdicts, and the jobs that
-- have stopped waiting. Whatever it loses is found again by a later probe or audit.
local Partition = require("jobq.storage.partition")
local core = require("jobq.core")
local home = require("jobq.queue.limiters.home")
local protocol = require("jobq.protocol.limiters")
local schema = require("jobq.storage.schema")

local VERDICT, TOKEN_DIGITS = protocol.VERDICT, protocol.TOKEN_DIGITS
local POLL_INTERVAL, PAUSE_AFTER_FAILURE = 0.9, 0.2
local MAX_RELEASED = 500 -- in one call

---@class jobq.Courier
---@field router jobq.Router
---@field once? boolean it tries each request once, as a worker's loop has to
---@field due number when it has to take its next turn
---@field released string[] grants
---@field verdicts jobq.Probe[]
---@field audits table<string, jobq.Partition> by address, those to take jobs from
---@field polled table<string, number> by address, when a sync there last led to a turn
---@field known table<string, jobq.Partition> by address
---@field is_errand? boolean it leaves the limiters alone unless it has something to say
---@field has_woken? boolean in its last turn
---@field problem? string the latest failure of that turn
local Courier = {}
Courier.__index = Courier

---@param router jobq.Router
---@param options? {once: boolean}
---@return jobq.Courier
function Courier.new(router, options)
  local self = { router = router, due = math.huge, released = {}, verdicts = {}, audits = {}, polled = {}, known = {} }
  self.once = options and options.once
  return setmetatable(self, Courier)
end

---@return boolean
function Courier:is_due()
  return self.due < math.huge and self.due <= core.now()
end

---@param wait? number microseconds until the limiters have something to do
function Courier:expect(wait)
  self.due = math.min(self.due, wait and core.now() + wait / 1e6 or math.huge)
end

--- Takes in what a sync has said. The worker that knew when the limiters are due may be busy or gone.
---@param partition jobq.Partition
---@param use "used"|"waiting"
function Courier:note(partition, use)
  local now, address = core.now(), partition.address
  if now >= (self.polled[address] or -math.huge) + POLL_INTERVAL then
    self.polled[address] = now
    self.audits[address] = use == "waiting" and partition or nil
    self.due = 0
  end
end

---@param grant string
function Courier:release(grant)
  table.insert(self.released, grant)
  self.due = 0
end

--- Returns some of the grants that are yet to be given back.
---@return string[]
function Courier:peek_released()
  return table.move(self.released, 1, math.min(#self.released, MAX_RELEASED), 1, {})
end

---@param partition jobq.Partition
---@param entry string
---@param words? string[]
---@return any reply
---@return string? code
function Courier:ask(partition, entry, words)
  local request = partition:request(entry, words)
  request.once = self.once
  local replies, message, code = schema.send_to_address(self.router, partition, request)
  self.problem = code ~= "schema" and message or self.problem
  return replies and replies[1], code
end

--- Adds the jobs that partitions hand out to a request. Returns, by token, probes that would wake the audited ones.
---@param request jobq.TendRequest
---@return table<string, jobq.Probe>
function Courier:take_jobs(request)
  local audits, probes = self.audits, {}
  self.audits = {}
  for address, partition in pairs(audits) do
    local taken = not self.problem and self:ask(partition, "take_limited") or { {}, {} }
    for _, member in ipairs(taken[1]) do
      table.insert(request.withdrawn, member:sub(1, TOKEN_DIGITS))
    end
    for _, member in ipairs(taken[2]) do
      local token, id = member:sub(1, TOKEN_DIGITS), member:sub(TOKEN_DIGITS + 1)
      local run = { address = address, id = id, worker = "", claim = 0 }
      probes[token] = { subject = protocol.SUBJECT.waiter .. token, run = run, wakes = true }
      table.insert(request.audited, token)
    end
    if taken[3] == 1 then
      self.audits[address] = partition
      self.due = 0
    end
  end
  return probes
end

--- Keeps the verdicts that change anything, for the next turn.
---@param address string
---@param probes jobq.Probe[]
function Courier:deliver(address, probes)
  self.known[address] = self.known[address] or Partition.at(self.router.config, address)
  local verdicts, code = self:ask(self.known[address], "answer_probes", { core.pack(probes, "probes") })
  if code == "schema" then -- The queue is gone.
    verdicts = VERDICT.gone:rep(#probes)
  end
  for i, probe in ipairs(verdicts and probes or {}) do
    probe.verdict = verdicts:sub(i, i)
    self.has_woken = self.has_woken or probe.wakes
    if probe.verdict ~= VERDICT.alive or probe.is_doubted then
      table.insert(self.verdicts, probe)
      self.due = 0
    end
  end
end

--- Calls the limiters once, and takes their probes to the partitions.
---@return string? problem
function Courier:turn()
  local request = { released = self:peek_released(), verdicts = self.verdicts, withdrawn = {}, audited = {} }
  self.released = table.move(self.released, #request.released + 1, #self.released, 1, {})
  self.verdicts = {}
  self.due = self.released[1] and 0 or math.huge
  self.problem = nil
  self.has_woken = nil
  local audited = self:take_jobs(request)
  if self.is_errand and not (request.withdrawn[1] or request.verdicts[1]) then
    return self.problem
  end
  local call = home.request(self.router, "tend_limiters", { core.pack(request, "the request") })
  call.once = self.once
  local packed, message = self.router:call(call)
  if not packed then
    table.move(request.released, 1, #request.released, #self.released + 1, self.released)
    self.due = core.now() + PAUSE_AFTER_FAILURE
    return message
  end
  local reply, by_address = core.unpack(packed), {} ---@type jobq.TendReply, table<string, jobq.Probe[]>
  self:expect(reply.wait)
  for _, token in ipairs(reply.unknown) do -- Redis has lost its place, so it has to ask again.
    table.insert(reply.probes, audited[token])
  end
  for _, probe in ipairs(reply.probes) do
    by_address[probe.run.address] = by_address[probe.run.address] or {}
    table.insert(by_address[probe.run.address], probe)
  end
  for address, probes in pairs(by_address) do
    self:deliver(address, probes)
  end
  return self.problem
end

--- Takes turns until nothing of its own is left to say, or a deadline has passed.
---@param deadline number
function Courier:finish(deadline)
  while (self.released[1] or self.verdicts[1] or next(self.audits)) and core.now() < deadline and not self:turn() do
  end
end

--- Tells the limiters of a partition's jobs that a client has removed.
---@param router jobq.Router
---@param partition jobq.Partition
function Courier.withdraw(router, partition)
  local self = Courier.new(router)
  self.is_errand = true
  self:note(partition, "waiting")
  self:finish(math.huge)
end

return Courier
