-- Plans a worker's round trips, and takes in their replies. One round trip serves every partition: it reads the details
-- that the claims of the one before lack, reports outcomes, claims more, and looks for work on the idle partitions.
local ClaimReader = require("jobq.worker.claim_reader")
local LeaseClient = require("jobq.worker.lease_client")
local QueuePicker = require("jobq.worker.queue_picker")
local Room = require("jobq.worker.room")
local Source = require("jobq.worker.source")
local core = require("jobq.core")
local round_trip = require("jobq.net.round_trip")

local BUDGET = 0.06 -- Jobs wait this long behind others, and two round trips more, before they are handed back.
local REPORT_SLACK = 0.01 -- A report waits for the jobs in hand this long at most, and two round trips more.
local FAR = 0.001 -- A longer round trip costs more than it does to read a claim's details in the script.

---@class jobq.Round
---@field requests jobq.BatchedRequest[]
---@field reading jobq.Reading
---@field syncs {source: jobq.Source, request: jobq.Sync}[]
---@field probes {source: jobq.Source, request: jobq.BatchedRequest}[]
---@field inspection? jobq.BatchedRequest
---@field trip jobq.RoundTrip
---@field sent_at number

--- What is in hand when a round trip is planned.
---@class jobq.Survey
---@field room jobq.Room
---@field due table<jobq.Source, true> those that need a sync, whether or not it fetches
---@field holding table<jobq.Source, integer> jobs without an outcome, for the sources that have some

---@class jobq.Fetcher
---@field context jobq.Context
---@field runner jobq.Runner
---@field health jobq.Health
---@field picker jobq.QueuePicker
---@field reader jobq.ClaimReader
---@field round_trip number seconds, as measured
---@field distance number the part of that which is not Redis's own work: the shortest round trip of late
---@field has_room? boolean whether the last plan left room
---@field has_claimed? boolean whether the last round trip brought a claim
local Fetcher = {}
Fetcher.__index = Fetcher

--- Rounds up by at most a quarter, so that a measured time seldom changes what a sync asks.
---@param number number
---@return number
local function round_up(number)
  return math.ceil(1.25 ^ math.ceil(math.log(math.max(number, 1)) / math.log(1.25)))
end

---@param context jobq.Context
---@param runner jobq.Runner
---@param health jobq.Health
---@return jobq.Fetcher
function Fetcher.new(context, runner, health)
  context.claims:set_budget(BUDGET)
  return setmetatable({
    context = context,
    runner = runner,
    health = health,
    picker = QueuePicker.new(context.queues),
    reader = ClaimReader.new(context.router, runner),
    round_trip = 0,
    distance = 0,
  }, Fetcher)
end

---@return number seconds that a fetched job may wait behind others
function Fetcher:budget()
  return BUDGET + 2 * self.round_trip
end

--- Tells whether jobs have just been claimed, which must not wait for a pause between round trips.
---@return boolean
function Fetcher:has_new_jobs()
  return self.has_claimed or self.reader:has_waiting()
end

--- Under a limit, a sync can claim only as many jobs as it reports. If those in hand will be done within a round trip,
--- it waits for them. One claim then takes the whole limit. Otherwise the limit is split between the jobs that run and
--- those that are being claimed, and once more if claims have to be read.
---@param source jobq.Source
---@param unstarted integer
---@return boolean?
function Fetcher:may_put_off_report(source, unstarted)
  return source.limited
    and unstarted > 0
    and self.runner.running == 0
    and unstarted * source.queue.cost <= self.round_trip
end

--- Counts the jobs that a source holds, and brings its sync forward if they need one.
---@param survey jobq.Survey
---@param source jobq.Source
---@param now number
function Fetcher:survey_claims(survey, source, now)
  local unstarted, running, unreported = self.context.claims:count(source.number)
  survey.room:hold(source.queue, unstarted)
  if unstarted + running > 0 then
    survey.holding[source] = unstarted + running
  end
  if source.failing_since then
    return
  end
  if unreported > 0 and self:may_put_off_report(source, unstarted) then
    source:sync_by(now + 2 * self.round_trip + REPORT_SLACK)
  elseif unreported > 0 then
    source:sync_by(now)
  end
  if running > 0 then
    source:sync_by(now + LeaseClient.CANCEL_INTERVAL)
  end
end

---@param now number
---@param allowed number
---@return jobq.Survey
function Fetcher:survey(now, allowed)
  local room = Room.new(self.context.slots, self.runner:count_busy_slots(), self.round_trip, allowed)
  local survey = { room = room, due = {}, holding = {} }
  for _, source in ipairs(self.context.sources) do
    source:heed_wakeup()
    if source:has_claims() then
      self:survey_claims(survey, source, now)
    end
    if now >= source.due then
      survey.due[source] = true
    end
  end
  for _, claim in ipairs(self.reader.outranked) do
    room:set_aside(claim.source.queue, #claim.ids)
  end
  return survey
end

--- Shares the room among the sources.
---@param survey jobq.Survey
function Fetcher:choose(survey)
  local room = survey.room
  if not self.picker:pick(Source.has_jobs, room) then -- A sync that goes out anyway may as well ask.
    self.picker:pick(function(source)
      return survey.due[source] and not room.order[1]
    end, room)
  end
  self.has_room = room:has_free_slot()
end

---@param round jobq.Round
---@param source jobq.Source
---@param fields table
local function add_sync(round, source, fields)
  local request = source:sync(fields)
  table.insert(round.requests, request)
  table.insert(round.syncs, { source = source, request = request })
end

---@param round jobq.Round
---@param source jobq.Source
local function add_probe(round, source)
  local bytes = core.command({ "EXISTS", source.partition.keys.wake, source.watch })
  local request = { slot = source.partition.slot, bytes = bytes }
  table.insert(round.requests, request)
  table.insert(round.probes, { source = source, request = request })
end

--- Adds the syncs that claim jobs, then those that are due, and a probe for each idle source if it claims any.
---@param round jobq.Round
---@param survey jobq.Survey
function Fetcher:add_requests(round, survey)
  local room = survey.room
  local holding = survey.holding
  local involved = 0
  for _, source in ipairs(self.context.sources) do
    if holding[source] or room.wants[source] then
      involved = involved + 1
    end
  end
  local shared = self.context.slots > 1 or involved > 1
  for _, source in ipairs(room.order) do
    local fields = {
      want = room.wants[source].want,
      need = room.wants[source].need,
      shared = shared,
      holding = holding[source] or 0,
      start_within = round_up((3 * self.round_trip + self.runner.start_margin.seconds) * 1000),
      job_time = round_up(room:job_time(source.queue) * 1e6),
    }
    if source.queue.per_slot > 1 then
      fields.run_length = source.queue:next_run_length()
    end
    if source.limited and self.distance > FAR then
      fields.needs_details = true
    end
    add_sync(round, source, fields)
  end
  for _, source in ipairs(self.context.sources) do
    if not room.wants[source] then
      local has_become_shared = holding[source] and shared and not source.shared and not source.failing_since
      if survey.due[source] or has_become_shared then
        add_sync(round, source, { shared = shared })
      elseif room.order[1] and source:needs_probe() then
        add_probe(round, source)
      end
    end
  end
end

--- Has to be called before `send`.
---@return table<jobq.Source, jobq.Failure>
function Fetcher:read_carefully()
  return self.reader:read_carefully()
end

--- Sends the next round trip, unless there is nothing to say.
---@param may_fetch boolean
---@param allowed number the most jobs that the worker may still start, with those in hand
---@return jobq.Round?
function Fetcher:send(may_fetch, allowed)
  local round = { requests = {}, syncs = {}, probes = {}, sent_at = core.now() }
  round.reading = self.reader:begin(round.requests)
  local survey = self:survey(round.sent_at, allowed)
  self.has_room = false
  self.has_claimed = false
  if may_fetch then
    self:choose(survey)
  end
  self:add_requests(round, survey)
  if not round.requests[1] then
    self.reader:release_outranked()
    return nil
  end
  round.inspection = self.health:inspection()
  if round.inspection then
    table.insert(round.requests, round.inspection)
  end
  round.trip = round_trip(self.context.router, round.requests, { strlists = true })
  return round --[[@as jobq.Round]]
end

--- Tells whether there are claims to read, which `send` does at once.
---@return boolean
function Fetcher:has_reads()
  return self.reader:has_waiting()
end

--- Returns the first rank, in a strict order, of a queue that has jobs and that a round trip did not fetch from.
---@param round jobq.Round
---@return number
local function best_rank_passed_over(round)
  local best = math.huge
  local function consider(source)
    if source:has_jobs() and not source.queue.weight then
      best = math.min(best, source.queue.rank)
    end
  end
  for _, sync in ipairs(round.syncs) do
    if not sync.request.fields.want then
      consider(sync.source)
    end
  end
  for _, probe in ipairs(round.probes) do
    consider(probe.source)
  end
  return best
end

--- The estimate rises slowly, because one slow reply says little about the next.
---@param seconds number
function Fetcher:time_round_trip(seconds)
  local most = self.round_trip > 0 and self.round_trip * 1.1 or BUDGET
  self.round_trip = math.min(seconds, most)
  self.distance = math.min(seconds, self.distance > 0 and self.distance * 1.001 or math.huge)
  self.context.claims:set_budget(self:budget())
end

--- Waits for a round trip's replies, and takes them in.
---@param round jobq.Round
---@param options {timed: boolean} whether the worker has done nothing but wait since it was sent
---@return {source: jobq.Source, reply: jobq.SyncReply}[] answers
---@return table<jobq.Source, jobq.Failure> failures
function Fetcher:receive(round, options)
  round.trip:receive()
  local seconds = core.now() - round.sent_at
  local answers, failures, claims = {}, {}, {}
  self.reader:finish(round.reading, failures)
  for _, sync in ipairs(round.syncs) do
    local source = sync.source
    local request = sync.request
    if request.replies then
      local reply, claim = source:take_reply(request, round.sent_at)
      table.insert(answers, { source = source, reply = reply })
      if claim then
        table.insert(claims, claim)
        self.picker:record(source.queue, #claim.ids)
      end
    else
      failures[source] = request.failure
    end
  end
  for _, probe in ipairs(round.probes) do
    if probe.request.replies and probe.request.replies[1] > 0 then
      probe.source:expect_jobs()
    end
  end
  if round.inspection then
    self.health:inspected(round.inspection)
  end
  self.has_claimed = claims[1] ~= nil
  self.reader:add(claims, best_rank_passed_over(round))
  if options.timed and next(failures) == nil then
    self:time_round_trip(seconds)
  end
  return answers, failures
end

return Fetcher
