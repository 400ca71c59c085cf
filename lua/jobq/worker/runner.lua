-- Gives a driver the next handler to call, and takes back what it did. Jobs start in the order in which their details
-- arrived. src/worker/runner.c does the work for each job, and records a bare success by itself.
local OUTCOME = require("jobq.protocol.letters").OUTCOME
local Batches = require("jobq.worker.batches")
local core = require("jobq.core")
local job_class = require("jobq.worker.job")
local outcome = require("jobq.worker.outcome")
local recorder = require("jobq.worker.recorder")

local LEAST_MARGIN = 0.002

---@class jobq.Runner
---@field worker jobq.Worker
---@field claims table the core's
---@field plan jobq.Plan
---@field job_class table
---@field batches jobq.Batches
---@field queue jobq.Claim[] those that may have unstarted jobs
---@field unstarted integer at most this many are in them
---@field running integer slots in use
---@field entries table<integer, jobq.Entry|{batch?: jobq.Batch}> by slot, what runs there
---@field batched table<table, jobq.Entry> the jobs of the batches that are running
---@field workflows table<table, jobq.Workflow> by job, for those that are running and have used one
---@field start_margin number seconds that a job needs to start after its details have arrived
local Runner = {}
Runner.__index = Runner

---@param loop jobq.Loop
---@return jobq.Runner
function Runner.new(loop)
  local self = { worker = loop.worker, claims = loop.claims, plan = loop.plan, queue = {}, entries = {}, batched = {} }
  self.unstarted, self.running, self.start_margin, self.workflows = 0, 0, LEAST_MARGIN, {}
  self.job_class, self.batches = job_class(loop), Batches.new(loop)
  return setmetatable(self, Runner)
end

--- Jobs that come too late for a rate limit make the worker ask for more time, so that it cannot miss every one.
---@param claim jobq.Claim
function Runner:note_delay(claim)
  local late = core.now() > claim.start_by
  self.start_margin = math.min(math.max(self.start_margin * (late and 2 or 0.98), LEAST_MARGIN), 10)
end

---@param claim jobq.Claim
function Runner:add(claim)
  claim.job_class, claim.ready_at, self.queue[#self.queue + 1] = self.job_class, core.now(), claim
  self.unstarted = self.unstarted + #claim.ids
end

--- Forgets the first claim, which has no job left to start.
function Runner:drop_claim()
  local claim = table.remove(self.queue, 1)
  self.unstarted = self.queue[1] and self.unstarted or 0
  if claim.rate_limited then
    self:note_delay(claim)
  end
end

--- Ends a job whose details are gone or damaged.
---@param slot integer
---@param entry jobq.Entry
---@param problem string
function Runner:refuse(slot, entry, problem)
  local details = entry.claim.details[entry.position]
  entry.run = self.claims:suspend(slot)
  if details == "" then
    return self.claims:record(entry.claim, entry.position, OUTCOME.missing)
  end
  if type(details) == "table" then -- An error reply, or what worker/careful_read.lua has found.
    problem, entry.job.name =
      details.problem or "damaged details: the key is not a hash", details.name or entry.job.name
  end
  recorder.record(self.worker, entry, { kind = "fatal", message = problem })
end

--- Puts a batch's jobs in a slot. Those that were cancelled, whose lease was lost, or that a rate limit no longer
--- allows are left out.
---@param slot integer
---@param batch jobq.Batch
---@return table? job what the middleware gets
function Runner:begin_batch(slot, batch)
  local entries, jobs, now = {}, {}, core.now()
  for _, entry in ipairs(batch.entries) do
    local claim = entry.claim
    local late = claim.rate_limited and now > claim.start_by
    if not late and self.claims:join(slot, claim, entry.position, entry.id, batch.name, entry.run.timeout) then
      entries[#entries + 1], jobs[#jobs + 1], self.batched[entry.job] = entry, entry.job, entry
    else
      self.plan.ran = self.plan.ran - 1
      self.claims:record(claim, entry.position, OUTCOME.unstarted)
      self:note_delay(claim)
    end
  end
  batch.entries = entries
  self.entries[slot] = jobs[1] and { batch = batch }
  return jobs[1] and { name = batch.name, queue = batch.queue.name, jobs = jobs }
end

--- A job of an ordered group can start beside the one before it only in the same batch.
---@param batch jobq.Batch|false|nil that of the job before it; false if that is in none, nil if there is no such job
---@param job table
---@return boolean
local function may_follow(batch, job)
  return batch == nil or batch and batch.name == job.name and not (batch.full or batch.taken)
end

--- Takes the next job of a claim. Returns it if its handler is to be called now, and false if no job may start.
---@param slot integer
---@param claim jobq.Claim
---@return table|false|nil job
function Runner:begin_job(slot, claim)
  local worker, job, problem = self.worker, self.claims:start(slot, claim)
  if job == nil or job and job._position == #claim.ids then
    self:drop_claim()
  end
  if not job then
    return job
  end
  local entry = { claim = claim, position = job._position, job = job, id = job.id }
  local options = worker._batches[worker._wrapped[job.name] and job.name or "*"]
  claim.begun, self.unstarted = true, math.max(self.unstarted - 1, 0)
  if problem then
    return self:refuse(slot, entry, problem)
  end
  local group = claim.batch_of_group and job.group
  if group and not may_follow(claim.batch_of_group[group], job) then
    claim.batch_of_group[group], entry.run = false, self.claims:suspend(slot)
    return self.claims:record(claim, entry.position, OUTCOME.unstarted)
  end
  self.plan.ran, entry.run = self.plan.ran + 1, options and self.claims:suspend(slot)
  local batch = options and self.batches:add(entry, options)
  if group then
    claim.batch_of_group[group] = batch or false
  end
  if batch then
    return nil
  end
  self.entries[slot], claim.source.queue.per_slot = entry, 1
  return job
end

--- Starts the next job or batch in a slot, and returns the call to make. Returns nothing if none may start now.
---@param slot integer
---@return function? handler
---@return table? args
---@return table? job
function Runner:begin(slot)
  local job
  while job == nil do
    local claim = self.queue[1]
    local batch = self.batches.list[1] and self.batches:take(claim)
    if batch then
      job = self:begin_batch(slot, batch)
    else
      job = claim ~= nil and self:begin_job(slot, claim)
    end
  end
  if job then
    local handlers = self.worker._wrapped
    self.running = self.running + 1
    return handlers[job.name] or handlers["*"], job.args, job
  end
end

--- The jobs of a batch that were not resolved share its outcome. In an ordered group, those after one that is not done
--- go back behind it.
---@param batch jobq.Batch
---@param result jobq.Outcome
function Runner:finish_batch(batch, result)
  local shared = result
  if batch.entries[2] and (result.kind == "failed" or result.kind == "fatal") then
    shared = { kind = result.kind, message = result.message, traceback = result.traceback, together = true }
    shared.seconds = result.seconds
  end
  local stopped = {}
  for _, entry in ipairs(batch.entries) do
    local own, group = entry.outcome or shared, entry.claim.batch_of_group and entry.job.group
    self.batched[entry.job] = nil
    if stopped[group] then
      self.claims:record(entry.claim, entry.position, OUTCOME.interrupted)
    else
      recorder.record(self.worker, entry, own)
    end
    if group and own.kind ~= "done" then
      stopped[group] = true
    end
  end
end

--- Frees a slot. The other arguments are what xpcall gave for the handler.
---@param slot integer
---@param returned boolean
---@param first any
---@param second any
function Runner:finish(slot, returned, first, second)
  local entry = self.entries[slot]
  local workflow = self.workflows[entry.job]
  local may_record = returned and not (workflow or entry.batch or self.worker._listeners.done)
  local run = self.claims:finish(slot, may_record, first, second)
  self.running, self.entries[slot] = self.running - 1, nil
  if workflow then
    self.workflows[entry.job], run.has_memory, first = nil, true, workflow.ending or first
  end
  local result = run and recorder.outcome_of(run, outcome.of_call(returned, first, second))
  if entry.batch then
    self:finish_batch(entry.batch, result)
  elseif run then
    entry.run = run
    recorder.record(self.worker, entry --[[@as jobq.Entry]], result)
  end
end

return Runner
