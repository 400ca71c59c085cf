-- Plans a worker's round trips, and takes in their replies. One round trip serves every partition: it reads the details
-- of the jobs that the one before claimed, reports outcomes, claims more, and looks for work on the idle partitions.
local LeaseClient = require("jobq.worker.lease_client")
local QueuePicker = require("jobq.worker.queue_picker")
local Room = require("jobq.worker.room")
local careful_read = require("jobq.worker.careful_read")
local core = require("jobq.core")
local round_trip = require("jobq.net.round_trip")

local BUDGET = 0.06 -- Jobs wait this long behind others, and two round trips more, before they are handed back.
local MAX_BACKLOG = 10000 -- It fetches nothing while the listeners are this many events behind.
local CAREFUL_SECONDS = 10 -- After a connection was lost during a read, reads are made in pieces for this long.
local REPORT_SLACK = 0.01 -- A report waits for the jobs in hand this long at most, and two round trips more.
local SOLO_INTERVAL = 0.2 -- While it drains for a job that runs alone, it asks this often if that is still there.

--- A partition as the worker's thread knows it.
---@class jobq.Source: jobq.LeaseClient
---@field queue jobq.WorkerQueue
---@field held table<integer, jobq.Claim> by number
---@field ready number jobs that it is thought to have; math.huge if it has some, and their number is not known
---@field read_failures integer in a row
---@field careful_until? number
---@field born? string see jobq.SyncReply
---@field shared? boolean as the lease there has it
---@field woken? number a Wakeup has heard from it, which promises this many jobs
---@field listening? boolean a Wakeup is waiting there
---@field watch? string see jobq.SyncReply
---@field limited? boolean see jobq.SyncReply
---@field returning? any see jobq.SyncReply
---@field node? jobq.Node of the last step
---@field abandoned? boolean by a burst

---@class jobq.Claim
---@field source jobq.Source
---@field partition integer the source's number
---@field number integer
---@field queue string
---@field ids string[]
---@field adopted? table<integer, boolean>
---@field details? (string|table)[] a strlist for each job, or an error
---@field clock number Redis's time minus the monotonic clock
---@field start_by number
---@field fetched_at number
---@field ready_at? number when its details arrived
---@field rate_limited? boolean
---@field batch_of_group? table<string, jobq.Batch|false> if it may have consecutive jobs of ordered groups
---@field solo? boolean
---@field begun? boolean one of its jobs has started
---@field job_class? table
---@field outcomes? table<integer, {job: table, outcome: jobq.Outcome}> those that have to be announced

---@class jobq.Round
---@field requests (jobq.BatchedRequest|jobq.Step)[]
---@field reads table<jobq.BatchedRequest, jobq.Claim>
---@field sources table<jobq.BatchedRequest, jobq.Source> of the steps and probes
---@field claims jobq.Claim[] those that go to the runner when it is over, in order
---@field trip jobq.RoundTrip
---@field sent_at number

---@class jobq.Fetcher
---@field loop jobq.Loop
---@field picker jobq.QueuePicker
---@field unread jobq.Claim[]
---@field outranked jobq.Claim[] a queue before theirs had jobs at their fetch, so they are read one round later
---@field round_trip number seconds, as measured
---@field solo? {source: jobq.Source, at: number, claimed: boolean} a job that runs alone is next there
---@field has_claimed? boolean whether the last round trip brought a claim
---@field has_room? boolean whether the last plan left room
local Fetcher = {}
Fetcher.__index = Fetcher

---@param loop jobq.Loop
---@return jobq.Fetcher
function Fetcher.new(loop)
  local self = { loop = loop, picker = QueuePicker.new(loop.queues), unread = {}, outranked = {}, round_trip = 0 }
  loop.claims:set_budget(BUDGET)
  return setmetatable(self, Fetcher)
end

---@param source jobq.Source
local function has_jobs(source)
  return source.ready > 0 and not source.failing_since
end

--- Under a limit, a step can claim only as many jobs as it reports. If those in hand will be done within a round trip,
--- it waits for them. The whole limit is then used once in two round trips, rather than a third of it in each.
---@param source jobq.Source
---@param unstarted integer
---@return boolean?
function Fetcher:may_put_off_report(source, unstarted)
  return source.limited
    and unstarted > 0
    and self.loop.runner.running == 0
    and unstarted * source.queue.cost <= self.round_trip
end

--- Counts what is in hand, and finds the sources that need a step whether or not it fetches.
---@param now number
---@return jobq.Room room
---@return table<jobq.Source, boolean> due
---@return table<jobq.Source, integer> holding jobs without an outcome, for the sources that have some
function Fetcher:survey(now)
  local loop, due, holding = self.loop, {}, {}
  local room = Room.new(loop.slots, self.round_trip, loop.driver.backlog < MAX_BACKLOG and loop:jobs_left() or 0)
  room.free = room.free - loop.runner.running - loop.runner.batches:count_full()
  for _, source in ipairs(loop.sources) do
    local unstarted, running, unreported = 0, 0, 0
    if source.woken then
      source.due, source.ready, source.woken = 0, math.max(source.ready, source.woken), nil
    end
    if next(source.held) then
      unstarted, running, unreported = loop.claims:count(source.number)
      room:hold(source.queue, unstarted)
      holding[source] = unstarted + running > 0 and unstarted + running or nil
    end
    if unreported > 0 and not source.failing_since then
      local pause = self:may_put_off_report(source, unstarted) and 2 * self.round_trip + REPORT_SLACK or 0
      source.due = math.min(source.due, now + pause)
    end
    due[source] = now >= source.due or nil
    if running > 0 and not source.failing_since then
      source.due = math.min(source.due, now + LeaseClient.CANCEL_INTERVAL)
    end
  end
  for _, claim in ipairs(self.outranked) do -- These take no room from the jobs that they wait for.
    room:hold(claim.source.queue, -#claim.ids)
    room.left = room.left - #claim.ids
  end
  return room, due, holding
end

---@param room jobq.Room
---@param due table<jobq.Source, boolean>
---@param is_empty boolean
---@param now number
function Fetcher:choose(room, due, is_empty, now)
  local solo = self.solo
  if solo and not solo.source.failing_since then
    if is_empty or not solo.claimed and now >= solo.at + SOLO_INTERVAL then
      room:take(solo.source, 1)
    end
    solo.source.due = math.min(solo.source.due, solo.claimed and math.huge or solo.at + SOLO_INTERVAL)
    return
  end
  if not self.picker:pick(has_jobs, room) then -- A step that goes out anyway may as well ask.
    self.picker:pick(function(source)
      return due[source] and not room.order[1]
    end, room)
  end
  self.has_room = room.free > 0 and room.left > 0
end

---@param round jobq.Round
---@param request table
---@param source jobq.Source
local function add(round, request, source)
  round.requests[#round.requests + 1], round.sources[request] = request, source
end

--- Reads, apart from any round trip, the claims of the sources where a read has lost its connection lately.
function Fetcher:read_carefully()
  local loop, others, failures = self.loop, {}, {}
  for _, claim in ipairs(self.unread) do
    local source = claim.source
    if not source.careful_until or core.now() > source.careful_until then
      others[#others + 1] = claim
    elseif not failures[source] then
      if not claim.details then
        claim.details, failures[source] = careful_read(loop.router, claim)
      end
      if claim.details then
        source.read_failures = 0
        loop.runner:add(claim)
      end
    end
  end
  self.unread = others
  if next(failures) then
    loop:fail(failures)
  end
end

---@param round jobq.Round
function Fetcher:add_reads(round)
  for _, claim in ipairs(self.unread) do
    if not claim.details then
      local partition = claim.source.partition
      local bytes = core.read_details(claim.ids, partition.keys.details, claim.adopted, partition.keys.adopted)
      local request = { slot = partition.slot, bytes = bytes, count = #claim.ids, reads = true }
      round.requests[#round.requests + 1], round.reads[request] = request, claim
    end
  end
  round.claims = self.unread
  self.unread = {}
end

--- Gives the runner the claims that came with their details, except those behind one that has yet to be read.
function Fetcher:pass_on()
  while self.unread[1] and self.unread[1].details do
    self.loop.runner:add(table.remove(self.unread, 1))
  end
end

---@param round jobq.Round
---@param now number
function Fetcher:add_steps(round, now)
  local loop = self.loop
  local room, due, holding = self:survey(now)
  self.has_room = false
  if loop:may_fetch() then
    self:choose(room, due, next(holding) == nil, now)
  end
  local involved = 0
  for _, source in ipairs(loop.sources) do
    involved = involved + ((holding[source] or room.wants[source]) and 1 or 0)
  end
  local shared = loop.slots > 1 or involved > 1
  for _, source in ipairs(room.order) do
    local fields = room.wants[source] --[[@as jobq.SyncRequest]]
    fields.shared, fields.holding, fields.alone = shared, holding[source] or 0, involved == 1 and not next(holding)
    fields.run_length = source.queue.per_slot > 1 and source.queue.per_slot or nil
    fields.start_within = math.ceil((3 * self.round_trip + loop.runner.start_margin) * 1000)
    fields.job_time = math.ceil(room:job_time(source.queue) * 1e6)
    add(round, source:step(fields), source)
  end
  for _, source in ipairs(loop.sources) do
    local outdated = holding[source] and shared and not source.shared and not source.failing_since
    if not room.wants[source] and (due[source] or outdated) then
      add(round, source:step({ shared = shared }), source)
    elseif
      room.order[1] and not (room.wants[source] or source.ready > 0 or source.listening or source.failing_since)
    then
      local probe = core.command({ "EXISTS", source.partition.keys.wake, source.watch })
      add(round, { slot = source.partition.slot, bytes = probe }, source)
    end
  end
end

--- Sends the next round trip, unless there is nothing to say.
---@return jobq.Round?
function Fetcher:send()
  self.has_claimed = false
  self:read_carefully()
  self:pass_on()
  local round = { requests = {}, reads = {}, sources = {}, sent_at = core.now() }
  self:add_reads(round)
  self:add_steps(round, round.sent_at)
  if not round.requests[1] then
    self.unread, self.outranked = self.outranked, {}
    return self.unread[1] and self:send() or nil
  end
  round.requests[#round.requests + 1] = self.loop.health:inspection()
  round.trip = round_trip(self.loop.router, round.requests, { strlists = true })
  return round --[[@as jobq.Round]]
end

---@param source jobq.Source
---@param step jobq.Step
---@param sent_at number
function Fetcher:take_step(source, step, sent_at)
  local loop, fields, reply = self.loop, step.fields, source:succeed(step)
  local ids = reply.ids and core.unpack(reply.ids) or {}
  source.ready, source.watch, source.returning = reply.ready, reply.watch, reply.returning
  source.node, source.shared, source.limited = step.node, fields.shared, reply.limited
  if fields.want then
    self.solo = reply.solo and { source = source, at = core.now(), claimed = ids[1] ~= nil }
      or self.solo and self.solo.source ~= source and self.solo
      or nil
  end
  if fields.want and loop.claims:add(source.number, fields.number, #ids) then
    local claim = { source = source, partition = source.number, number = fields.number, queue = source.queue.name }
    claim.ids, claim.adopted, claim.clock = ids, reply.adopted, reply.now / 1e6 - core.now()
    claim.fetched_at, claim.rate_limited, claim.solo = sent_at, reply.start_by ~= nil, reply.solo
    claim.batch_of_group = reply.consecutive and {}
    if reply.details then
      claim.details = {}
      for position, fields_and_values in ipairs(reply.details) do
        claim.details[position] = core.strlist(fields_and_values)
      end
      source.read_failures = 0
    end
    self.has_claimed = true
    -- After a lease, the details may be those of somebody else's copy.
    claim.start_by = sent_at + math.min(source.identity.lease, ((reply.start_by or math.huge) - reply.now) / 1e6)
    source.held[claim.number], self.unread[#self.unread + 1] = claim, claim
    loop.claim_count = loop.claim_count + 1
    QueuePicker.record(source.queue, #ids)
  elseif ids[1] then -- It was given up on its way, which Redis has yet to hear.
    source.due = 0
  end
  loop:succeed(source, reply)
end

--- Makes the claims of this round wait for the jobs that turned out to be ready on a queue before theirs.
---@param round jobq.Round
function Fetcher:keep_strict_order(round)
  local best = math.huge
  for request, source in pairs(round.sources) do
    local passed_over = has_jobs(source) and not (request --[[@as jobq.Step]].fields or {}).want
    best = passed_over and not source.queue.weight and math.min(best, source.queue.rank) or best
  end
  local unread, outranked = {}, {}
  for _, claim in ipairs(self.unread) do
    table.insert(claim.source.queue.rank > best and outranked or unread, claim)
  end
  self.unread, self.outranked = table.move(self.outranked, 1, #self.outranked, #unread + 1, unread), outranked
end

--- Waits for a round trip's replies, and takes them in.
---@param round jobq.Round
---@param options {timed: boolean} whether the worker has done nothing but wait since it was sent
function Fetcher:receive(round, options)
  local loop, failures = self.loop, {}
  round.trip:receive()
  local seconds = core.now() - round.sent_at
  for _, request in ipairs(round.requests) do
    local claim, source = round.reads[request], round.sources[request]
    if claim and request.replies then
      claim.details, claim.source.read_failures = request.replies, 0
    elseif claim then
      claim.source.read_failures = claim.source.read_failures + 1
      claim.source.careful_until = request.failure.kind == "connection" and core.now() + CAREFUL_SECONDS or nil
      failures[claim.source] = request.failure
    elseif not source then
      loop.health:inspected(request)
    elseif not request.fields then
      source.ready = request.replies and request.replies[1] > 0 and math.huge or source.ready
    elseif request.replies then
      self:take_step(source, request --[[@as jobq.Step]], round.sent_at)
    else
      failures[source] = request.failure
    end
  end
  for _, claim in ipairs(round.claims) do
    if claim.details then
      loop.runner:add(claim)
    end
  end
  self:keep_strict_order(round)
  self:pass_on()
  if next(failures) then
    loop:fail(failures)
  elseif options.timed then -- It rises slowly, because one slow reply says little about the next.
    self.round_trip = math.min(seconds, self.round_trip > 0 and self.round_trip * 1.1 or BUDGET)
    loop.claims:set_budget(self:budget())
  end
end

---@return number seconds that a fetched job may wait behind others
function Fetcher:budget()
  return BUDGET + 2 * self.round_trip
end

return Fetcher
