-- A worker's main loop, for as long as its queues keep their partitions. Each turn sends a round trip, lets the driver
-- run the jobs in hand meanwhile, and takes in the replies.
local Fetcher = require("jobq.worker.fetcher")
local Health = require("jobq.worker.health")
local LeaseClient = require("jobq.worker.lease_client")
local Registrar = require("jobq.worker.registrar")
local Relay = require("jobq.storage.relay")
local Room = require("jobq.worker.room")
local Runner = require("jobq.worker.runner")
local Wakeup = require("jobq.worker.wakeup")
local changes = require("jobq.storage.changes")
local core = require("jobq.core")
local events = require("jobq.worker.events")
local round_trip = require("jobq.net.round_trip")
local runtime = require("jobq.runtime")
local schema = require("jobq.storage.schema")

local RELAY_WARNING_INTERVAL = 60

--- What one call of `run` is to do, and has done.
---@class jobq.Plan
---@field burst? boolean
---@field max_jobs number
---@field ran integer
---@field started_at number
---@field connected? boolean
---@field registrar? jobq.Registrar
---@field failure? jobq.Failure why the run failed

---@class jobq.Loop
---@field worker jobq.Worker
---@field router jobq.Router
---@field plan jobq.Plan
---@field identity jobq.Identity
---@field slots integer
---@field claims table the core's
---@field claim_count integer
---@field queues jobq.WorkerQueue[]
---@field sources jobq.Source[]
---@field wakeups jobq.Wakeup[]
---@field fetcher jobq.Fetcher
---@field runner jobq.Runner
---@field driver jobq.Driver
---@field health jobq.Health
---@field registrar jobq.Registrar
---@field relay jobq.Relay
---@field relay_warned_at? number
---@field ended? "repartitioned"|"failed"
---@field paused? boolean
---@field swept? boolean every partition has had a step since users' code last ran
local Loop = {}
Loop.__index = Loop

---@param worker jobq.Worker
---@param plan jobq.Plan
---@param new_driver fun(loop: jobq.Loop): jobq.Driver
---@return jobq.Loop
function Loop.new(worker, plan, new_driver)
  local self =
    { worker = worker, router = worker._router, plan = plan, slots = worker._concurrency, queues = {}, sources = {} }
  local identity = { lease = worker._lease, partitions = 0 }
  identity.worker = ("%s:%d:%s"):format(core.hostname(), core.pid(), core.token():sub(-8))
  for _, given in ipairs(worker._queues) do
    identity.partitions = identity.partitions + #given.partitions.list
  end
  local about = { concurrency = self.slots, started_at = plan.started_at, release = worker._release }
  self.identity, self.claims =
    identity, core.claims(identity.partitions, self.slots, worker._grace, core.pack(about, "about"))
  for rank, given in ipairs(worker._queues) do
    local queue = { name = given.partitions.name, partitions = given.partitions, weight = given.weight, rank = rank }
    queue.sources, queue.last, queue.served, queue.cost, queue.most_ahead = {}, 0, 0, 1, 0
    queue.per_slot, queue.gathered = 1, 0
    for i, partition in ipairs(given.partitions.list) do
      local source = LeaseClient.new(#self.sources + 1, partition, self.claims, identity) --[[@as jobq.Source]]
      source.queue, source.held, source.ready, source.read_failures = queue, {}, 0, 0
      self.sources[source.number], queue.sources[i] = source, source
    end
    self.queues[rank] = queue
  end
  plan.registrar = plan.registrar or Registrar.new(worker)
  self.claim_count, self.registrar = 0, plan.registrar
  self.health, self.wakeups = Health.new(worker._log), Wakeup.all(self.router, self.sources)
  self.relay = Relay.new(self.router, { once = true })
  self.fetcher, self.runner = Fetcher.new(self), Runner.new(self)
  self.driver = new_driver(setmetatable(self, Loop))
  return self
end

function Loop:start_threads()
  local plan = { config = self.router.config, identity = self.identity, supervisor = self.worker._supervisor }
  plan.queues = {}
  for i, queue in ipairs(self.queues) do
    plan.queues[i] = { name = queue.name, partitions = #queue.sources }
  end
  if self.worker._on_lease then
    self.worker._on_lease({ config = plan.config, worker = self.identity.worker, queues = plan.queues })
  end
  self.claims:start_threads(package.path, core.pack(plan, "plan"))
end

---@return number
function Loop:jobs_left()
  return self.plan.max_jobs - self.plan.ran
end

---@return boolean
function Loop:may_fetch()
  return not self.ended and self:jobs_left() > 0 and not self.claims:stopping()
end

--- After jobs were handed back, it fetches none ahead until it has seen how long the next ones take.
function Loop:slow_down()
  self:measure()
  for _, queue in ipairs(self.queues) do
    queue.most_ahead = 0
  end
end

function Loop:measure()
  for _, source in ipairs(self.sources) do
    local jobs, seconds = 0, 0
    if next(source.held) then
      jobs, seconds = self.claims:usage(source.number)
    end
    if jobs > 0 then
      Room.learn(source.queue, jobs, seconds)
      self.swept = false
    end
  end
end

--- Announces the results that Redis has given, and forgets the claims that are complete.
function Loop:collect()
  local found = {}
  for _, source in ipairs(self.sources) do
    while next(source.held) do
      local number, results, complete = self.claims:collect(source.number)
      if not number then
        break
      end
      events.collect(source.held[number], results, found)
      if complete then
        events.warn_of_losses(self.worker._log, source.held[number], results)
        source.held[number], self.claim_count = nil, self.claim_count - 1
      end
    end
  end
  if found[1] then
    self.swept = false
    self.driver:announce(found)
  end
end

---@param source jobq.Source
---@param reply jobq.SyncReply
function Loop:succeed(source, reply)
  self.plan.connected = true
  self.health:working(source)
  self.registrar:observe(source, reply.born)
  if reply.messages then
    self.relay:note(source.partition)
  end
  for i = 1, reply.zones and #reply.zones or 0 do
    local problem = changes.renew_zone(source.queue.partitions, reply.zones[i])
    if problem then
      self.worker._log("warn", "cannot renew a time zone of queue %s's schedules: %s", source.queue.name, problem)
    end
  end
  if reply.recovered then
    self.worker._log(
      "warn",
      "recovered %d jobs of queue %s from a worker that is gone",
      reply.recovered,
      source.queue.name
    )
  end
end

--- Delivers some of the messages between parents and children. They can make jobs ready on any partition.
function Loop:deliver()
  local relay = self.relay
  relay:turn()
  if relay.problem and core.now() >= (self.relay_warned_at or -math.huge) + RELAY_WARNING_INTERVAL then
    self.relay_warned_at = core.now()
    self.worker._log("warn", "a message between a parent and its children has to wait: %s", relay.problem)
  end
  self.swept, relay.problem = false, nil
end

--- Only a login that never worked ends a run. A burst also gives up on a partition that stays out of reach.
---@param source jobq.Source
---@param failure jobq.Failure
function Loop:fail_source(source, failure)
  local plan = self.plan
  source:fail()
  source.queue.most_ahead = 0
  local patience = plan.connected and self.identity.lease or self.router.config.timeout
  if not plan.connected and (failure.code == "auth" or failure.kind == "rejected") then
    self.ended, plan.failure = "failed", failure
  elseif plan.burst and (not failure.temporary or core.now() - source.failing_since >= patience) then
    source.due, source.abandoned, plan.failure = math.huge, true, failure
  else
    self.health:failing(source, failure)
  end
end

--- Gives up the unstarted jobs of the sources whose requests have failed, and learns the schemas that were wrong.
---@param failures table<jobq.Source, jobq.Failure>
function Loop:fail(failures)
  local mismatches = {}
  for _, source in ipairs(self.sources) do
    local failure = failures[source]
    if failure then
      self.claims:hand_back(source.number)
    end
    if failure and failure.code == "schema" then
      mismatches[#mismatches + 1] = {
        source = source,
        partitions = source.queue.partitions,
        partition = source.partition,
        refusal = failure.message,
      }
    elseif failure then
      self:fail_source(source, failure)
    end
  end
  schema.recover_all(self.router, mismatches)
  for _, mismatch in ipairs(mismatches) do
    if mismatch.partitions.list[1] ~= mismatch.source.queue.sources[1].partition then
      self.ended = self.ended or "repartitioned"
    elseif mismatch.failure then
      self:fail_source(mismatch.source, mismatch.failure)
    else
      mismatch.source.due = 0
    end
  end
end

--- Tells whether a burst has found every partition empty since users' code last ran.
---@return boolean
function Loop:is_drained()
  local drained = true
  for _, source in ipairs(self.sources) do
    if not (self.swept or source.failing_since) then
      source.due = 0
    end
    local quiet = source.due > 0 and not (source.failing_since or source.returning or next(source.held))
    drained = drained and (source.abandoned or quiet and source.ready == 0 and not source.woken)
  end
  self.swept = true
  return drained
end

---@return boolean idle whether no job is running or gathered, and the listeners have heard everything
function Loop:is_idle()
  return self.runner.running == 0 and not self.runner.batches.list[1] and self.driver.backlog == 0
end

--- Waits for a wake-up or for the next step that is due.
function Loop:wait()
  local deadline =
    math.min(core.now() + 1, self.runner.running < self.slots and self.runner.batches:next_due() or math.huge)
  for _, source in ipairs(self.sources) do
    deadline = math.min(deadline, source.woken and 0 or source.due)
  end
  for _, wakeup in ipairs(self.fetcher.has_room and deadline > 0 and self.wakeups or {}) do
    if wakeup:arm() then
      self.driver:listen(wakeup)
    end
  end
  self.driver:wait(self:is_idle() and not self:may_fetch() and 0 or deadline)
end

--- Works until the loop is over, or until `paused` is set. It can then be called again.
function Loop:work()
  while (self:may_fetch() or not self:is_idle()) and not self.paused do
    if self.ended or self.claims:stopping() then
      self.claims:hand_back()
    else
      self.registrar:tend(self.sources)
    end
    local round = self.fetcher:send()
    local held_up = self.driver:run()
    if round then
      self.fetcher:receive(round, { timed = not held_up })
    end
    self:measure()
    self:collect()
    local has_messages = next(self.relay.due) ~= nil
    if has_messages then
      self:deliver()
    end
    if round or held_up or has_messages then
      self.driver:wait(0)
    elseif self.plan.burst and self:is_idle() and not self.runner.queue[1] and self:is_drained() then
      break
    else
      self:wait()
    end
  end
end

---@return boolean again whether another loop has to follow this one
function Loop:is_outdated()
  return self.ended == "repartitioned" and not self.claims:stopping()
end

--- Gives up the leases of some sources, and returns those that have to try again.
---@param sources jobq.Source[]
---@return jobq.Source[]
function Loop:leave(sources)
  local steps, left = {}, {}
  for i, source in ipairs(sources) do
    local _, _, unreported = self.claims:count(source.number) -- One report may not take them all.
    steps[i] = source:step({ leaving = unreported == 0 or nil, renewing = true })
  end
  round_trip(self.router, steps):receive()
  for i, source in ipairs(sources) do
    if not steps[i].replies then
      source:fail()
    elseif source:succeed(steps[i]).messages then
      self.relay:note(source.partition)
    end
  end
  self:collect()
  for i, source in ipairs(sources) do
    local stays = steps[i].replies and not steps[i].fields.leaving
    left[#left + 1] = (stays or next(source.held)) and source or nil
  end
  return left
end

--- A queue whose partitions have changed refuses this loop's steps, but its first partition still has the lease.
function Loop:leave_repartitioned()
  local requests = {}
  for _, queue in ipairs(self.queues) do
    local first, source = queue.partitions.list[1], queue.sources[1]
    if first ~= source.partition and source.born and not next(source.held) then
      requests[#requests + 1] = first:request("evict", { self.identity.worker })
    end
  end
  round_trip(self.router, requests):receive()
end

--- Reports what is finished, hands back the rest and gives up the leases, all within about one timeout.
function Loop:close()
  self.claims:hand_back()
  self.driver:close()
  self.claims:stop_threads()
  for _, wakeup in ipairs(self.wakeups) do
    wakeup:close()
  end
  local sources, deadline = {}, self.router:deadline()
  for _, source in ipairs(self.plan.connected and self.sources or {}) do
    sources[#sources + 1] = (next(source.held) or not source.failing_since) and source or nil
  end
  while sources[1] and core.now() < deadline do
    sources = self:leave(sources)
    if sources[1] and sources[1].failing_since then
      runtime.current().sleep(sources[1].due - core.now())
    end
  end
  while next(self.relay.due) and core.now() < deadline do
    self:deliver()
  end
  self:leave_repartitioned()
  for _, source in ipairs(sources) do
    if next(source.held) then
      self.worker._log("warn", "left queue %s without a word to Redis: its last jobs will run again", source.queue.name)
    end
  end
  self.claims:close()
  self.sources = {} -- A job that is kept beyond the run finds no claim.
end

return Loop
