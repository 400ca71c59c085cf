-- A worker's main loop, for as long as its queues keep their partitions. Each turn sends a round trip, lets the driver
-- run the jobs in hand meanwhile, and takes in the replies.
local Context = require("jobq.worker.context")
local Fetcher = require("jobq.worker.fetcher")
local Health = require("jobq.worker.health")
local Relay = require("jobq.queue.relay")
local Runner = require("jobq.worker.runner")
local Wakeup = require("jobq.worker.wakeup")
local core = require("jobq.core")
local leave = require("jobq.worker.leave")
local renew_zone = require("jobq.queue.schedule").renew_zone
local schema = require("jobq.storage.schema")

local MAX_BACKLOG = 10000 -- It fetches nothing while the listeners are this many events behind.

--- What a driver is made from.
---@class jobq.DriverParts
---@field loop jobq.Loop
---@field context jobq.Context
---@field runner jobq.Runner
---@field fetcher jobq.Fetcher
---@field wakeups jobq.Wakeup[]

--- Only this file reads or writes its fields.
---@class jobq.Loop: jobq.Supply
---@field context jobq.Context
---@field plan jobq.Plan
---@field log jobq.Log
---@field wakeups jobq.Wakeup[]
---@field fetcher jobq.Fetcher
---@field runner jobq.Runner
---@field driver jobq.Driver
---@field health jobq.Health
---@field relay jobq.Relay
---@field ended? "repartitioned"|"failed"
---@field paused? boolean
---@field swept? boolean every partition has had a sync since users' code last ran
local Loop = {}
Loop.__index = Loop

---@param worker jobq.Worker
---@param plan jobq.Plan
---@param new_driver fun(parts: jobq.DriverParts): jobq.Driver
---@return jobq.Loop loop
---@return jobq.Driver driver
function Loop.new(worker, plan, new_driver)
  local context = Context.new(worker, plan)
  local self = setmetatable({
    context = context,
    plan = plan,
    log = worker._log,
    wakeups = Wakeup.all(context.router, context.sources),
    health = Health.new(worker._log, worker._on_reach),
    relay = Relay.new(context.router, { once = true }),
  }, Loop)
  self.runner = Runner.new(context, self)
  self.fetcher = Fetcher.new(context, self.runner, self.health)
  self.driver = new_driver({
    loop = self,
    context = context,
    runner = self.runner,
    fetcher = self.fetcher,
    wakeups = self.wakeups,
  })
  return self, self.driver
end

function Loop:start_threads()
  self.context:start_threads()
end

function Loop:stop()
  if not self.context.closed then
    self.context.claims:stop()
  end
end

---@param paused boolean whether `work` is to return at the end of its turn
function Loop:set_paused(paused)
  self.paused = paused
end

---@return boolean
function Loop:is_paused()
  return self.paused == true
end

---@return number
function Loop:jobs_left()
  return self.plan.max_jobs - self.plan.ran - self.runner.ran
end

---@return boolean
function Loop:may_fetch()
  return not self.ended and self:jobs_left() > 0 and not self.context:is_stopping()
end

---@return number seconds that a fetched job may wait behind others
function Loop:budget()
  return self.fetcher:budget()
end

function Loop:measure()
  for _, source in ipairs(self.context.sources) do
    if source:measure() then
      self.swept = false
    end
  end
end

--- Called after jobs were handed back because they had waited too long.
function Loop:slow_down()
  self:measure()
  for _, queue in ipairs(self.context.queues) do
    queue:slow_down()
  end
end

--- Announces the results that Redis has given.
function Loop:collect()
  local found = {}
  for _, source in ipairs(self.context.sources) do
    source:collect(self.log, found)
  end
  if found[1] then
    self.swept = false
    self.driver:announce(found)
  end
end

---@param queue string
---@param notices string[] failures that their own workers could not announce
function Loop:announce_notices(queue, notices)
  local found = {}
  for i, packed in ipairs(notices) do
    local notice = core.unpack(packed)
    local failure = { kind = "failed", message = notice.message }
    found[i] = { job = self.runner:job_of_notice(queue, notice), outcome = failure, result = notice.result }
  end
  self.swept = false
  self.driver:announce(found)
end

--- Does what the reply to a sync asks for, apart from running jobs.
---@param source jobq.Source
---@param reply jobq.SyncReply
function Loop:succeed(source, reply)
  local name = source.queue.name
  self.plan:note_connected()
  self.plan.config_restorer:observe(source)
  self.health:working(source)
  if reply.messages then
    self.relay:note(source.partition)
  end
  if reply.limiters then
    self.context.courier:note(source.partition, reply.limiters)
  end
  for _, zone in ipairs(reply.zones or {}) do
    local problem = renew_zone(source.queue.partitions, zone)
    if problem then
      self.log("warn", "cannot renew a time zone of queue %s's schedules: %s", name, problem)
    end
  end
  if reply.notices then
    self:announce_notices(name, reply.notices)
  end
  if reply.recovered then
    self.log("warn", "recovered %d jobs of queue %s from a worker that is gone", reply.recovered, name)
  end
end

--- Delivers some of the messages between parents and children. They can make jobs ready on any partition.
function Loop:deliver()
  local problem = self.relay:turn()
  if problem then
    local warning = "a message between a parent and its children has to wait: %s"
    self.context.worker._warn_rarely("messages", warning, problem)
  end
  self.swept = false
end

--- Gives slots back to the limiters, and wakes the jobs whose turn has come, if there is any of that to do.
---@return boolean has_woken
function Loop:tend_limiters()
  local courier = self.context.courier
  if not courier:is_due() then
    return false
  end
  local problem = courier:turn()
  if problem then
    self.context.worker._warn_rarely("limiters", "the jobs that wait for limiters have to wait longer: %s", problem)
  end
  self.swept = self.swept and not courier.has_woken
  return courier.has_woken == true
end

--- Only a login that never worked ends a run. A burst also gives up on a partition that stays out of reach.
---@param source jobq.Source
---@param failure jobq.Failure
function Loop:fail_source(source, failure)
  local plan = self.plan
  source:fail()
  source.queue:slow_down()
  local patience = plan.connected and self.context.identity.lease or self.context.router.config.timeout
  if not plan.connected and (failure.code == "auth" or failure.kind == "rejected") then
    self.ended = "failed"
    plan:set_failure(failure)
  elseif plan.burst and (not failure.temporary or core.now() - source.failing_since >= patience) then
    source:abandon()
    plan:set_failure(failure)
  else
    self.health:failing(source, failure)
  end
end

--- Gives up the unstarted jobs of the sources whose requests have failed, and learns the schemas that were wrong.
---@param failures table<jobq.Source, jobq.Failure>
function Loop:fail(failures)
  if next(failures) == nil then
    return
  end
  local mismatches = {}
  for _, source in ipairs(self.context.sources) do
    local failure = failures[source]
    if failure then
      self.context.claims:hand_back(source.number)
      if failure.code == "schema" then
        table.insert(mismatches, {
          source = source,
          partitions = source.queue.partitions,
          partition = source.partition,
          refusal = failure.message,
        })
      else
        self:fail_source(source, failure)
      end
    end
  end
  schema.recover_all(self.context.router, mismatches)
  for _, mismatch in ipairs(mismatches) do
    if mismatch.source.queue:is_repartitioned() then
      self.ended = self.ended or "repartitioned"
    elseif mismatch.failure then
      self:fail_source(mismatch.source, mismatch.failure)
    else
      mismatch.source:sync_by(0)
    end
  end
end

--- Tells whether a burst has found every partition empty since users' code last ran.
---@return boolean
function Loop:is_drained()
  local drained = true
  for _, source in ipairs(self.context.sources) do
    if not (self.swept or source.failing_since) then
      source:sync_by(0)
    end
    drained = drained and source:is_drained()
  end
  self.swept = true
  return drained
end

---@return boolean idle whether no job is running or gathered, and the listeners have heard everything
function Loop:is_idle()
  return self.runner:is_idle() and self.driver.backlog == 0
end

--- Waits for a wake-up or for the next sync that is due.
function Loop:wait()
  local deadline = math.min(core.now() + 1, self.runner:next_batch_due(), self.context.courier.due)
  for _, source in ipairs(self.context.sources) do
    deadline = math.min(deadline, source.woken and 0 or source.due)
  end
  if self.fetcher.has_room and deadline > 0 then
    for _, wakeup in ipairs(self.wakeups) do
      if wakeup:arm() then
        self.driver:listen(wakeup)
      end
    end
  end
  if self:is_idle() and not self:may_fetch() then
    deadline = 0
  end
  self.driver:wait(deadline)
end

--- Sends a round trip if there is anything to say, and has the jobs in hand run meanwhile.
---@return boolean busy whether there may be more to do at once
function Loop:turn()
  local fetcher = self.fetcher
  if self.ended or self.context:is_stopping() then
    self.context.claims:hand_back()
  else
    self.plan.config_restorer:tend(self.context.sources)
  end
  if fetcher:has_reads() then
    self:fail(fetcher:read_carefully())
  end
  local allowed = self.driver.backlog < MAX_BACKLOG and self:jobs_left() or 0
  local round = fetcher:send(self:may_fetch(), allowed)
  local held_up = self.driver:run()
  if round then
    local answers, failures = fetcher:receive(round, { timed = not held_up })
    for _, answer in ipairs(answers) do
      self:succeed(answer.source, answer.reply)
    end
    self:fail(failures)
  end
  self:measure()
  self:collect()
  local has_messages = next(self.relay.due) ~= nil
  if has_messages then
    self:deliver()
  end
  local has_tended = self:tend_limiters() or self.context.courier:is_due()
  return round ~= nil or held_up or has_messages or has_tended or fetcher:has_reads()
end

--- Works until the loop is over, or until it is paused. It can then be called again.
function Loop:work()
  while (self:may_fetch() or not self:is_idle()) and not self.paused do
    if self:turn() then
      self.driver:wait(0)
    elseif self.plan.burst and self:is_idle() and not self.runner:next_claim() and self:is_drained() then
      break
    else
      self:wait()
    end
  end
end

---@return boolean again whether another loop has to follow this one
function Loop:is_outdated()
  return self.ended == "repartitioned" and not self.context:is_stopping()
end

--- Reports what is finished, hands back the rest and gives up the leases, all within about one timeout.
function Loop:close()
  local context = self.context
  self.plan:count_runs(self.runner.ran)
  context.claims:hand_back()
  self.driver:close()
  context.claims:stop_threads()
  for _, wakeup in ipairs(self.wakeups) do
    wakeup:close()
  end
  local deadline = context.router:deadline()
  local unreached = leave.sources(context, self.relay, deadline, function()
    self:collect()
  end)
  while next(self.relay.due) and core.now() < deadline do
    self:deliver()
  end
  context.courier:finish(deadline)
  leave.repartitioned(context)
  for _, source in ipairs(unreached) do
    if source:has_claims() then
      self.log("warn", "left queue %s without a word to Redis: its last jobs will run again", source.queue.name)
    end
  end
  context:close()
end

return Loop
