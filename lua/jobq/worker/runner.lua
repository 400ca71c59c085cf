-- Gives a driver the next handler to call, and takes back what it did. Jobs start in the order in which their claims
-- were added. src/worker/runner.c does the work for each job, and records a bare success by itself.
local OUTCOME = require("jobq.protocol.letters").OUTCOME
local Batches = require("jobq.worker.batches")
local JobBackend = require("jobq.worker.job_backend")
local StartMargin = require("jobq.worker.start_margin")
local Store = require("jobq.worker.workflow.store")
local Suspects = require("jobq.worker.suspects")
local Workflow = require("jobq.worker.workflow")
local core = require("jobq.core")
local job_class = require("jobq.worker.job")
local outcome = require("jobq.worker.outcome")
local recorder = require("jobq.worker.recorder")

--- A job that has been taken from its claim.
---@class jobq.Entry
---@field claim jobq.Claim
---@field position integer
---@field job table
---@field id string the core refers to this, and to a batch's name, while it runs
---@field run? jobq.Run once it has left its slot
---@field outcome? jobq.Outcome from job:resolve
---@field suspects? integer set if it runs under Suspects:guard

---@class jobq.RunningBatch
---@field batch jobq.Batch
---@field entries jobq.Entry[] those of its jobs that were still to run
---@field suspect? jobq.Entry its one job, if that runs under Suspects:guard

---@class jobq.Runner
---@field context jobq.Context
---@field worker jobq.Worker
---@field claims table the core's
---@field job_class table
---@field batches jobq.Batches
---@field suspects jobq.Suspects
---@field queue jobq.Claim[] those that may have unstarted jobs
---@field unstarted integer at most this many are in them
---@field running integer slots in use
---@field ran integer jobs that were started or gathered
---@field entries table<integer, jobq.Entry|jobq.RunningBatch> by slot, what runs there
---@field batched table<table, jobq.Entry> the jobs of the batches that are running
---@field workflows table<table, jobq.Workflow> by job, for those that are running and have used one
---@field programs table<integer, table<jobq.Program, true>> by slot, those that its handler has started
---@field start_margin jobq.StartMargin
local Runner = {}
Runner.__index = Runner

---@param context jobq.Context
---@param supply jobq.Supply
---@return jobq.Runner
function Runner.new(context, supply)
  local self = setmetatable({
    context = context,
    worker = context.worker,
    claims = context.claims,
    batches = Batches.new(context, supply),
    suspects = Suspects.new(context),
    queue = {},
    unstarted = 0,
    running = 0,
    ran = 0,
    entries = {},
    batched = {},
    workflows = {},
    programs = {},
    start_margin = StartMargin.new(),
  }, Runner)
  self.job_class = job_class(JobBackend.new(context, self))
  return self
end

---@param claim jobq.Claim one that has its details
function Runner:add(claim)
  claim:make_ready(self.job_class)
  table.insert(self.queue, claim)
  self.unstarted = self.unstarted + #claim.ids
end

---@return jobq.Claim? claim the one whose jobs start next
function Runner:next_claim()
  return self.queue[1]
end

--- Gives up every job that has not started.
function Runner:hand_back()
  self.claims:hand_back()
  self.queue = {}
  self.unstarted = 0
end

---@return boolean idle whether no job is running or gathered
function Runner:is_idle()
  return self.running == 0 and self.batches:count() == 0
end

---@param slot integer
---@return boolean
function Runner:is_in_use(slot)
  return self.entries[slot] ~= nil
end

---@return integer slots that are in use, or that a full batch is waiting for
function Runner:count_busy_slots()
  return self.running + self.batches:count_full()
end

---@return integer calls at most this many handlers could be called now
function Runner:count_startable()
  if self.batches:find(self.queue[1]) then
    return self.unstarted + self.batches:count()
  end
  return self.unstarted
end

---@return number time when a batch may start without any news
function Runner:next_batch_due()
  if self.running == self.context.slots then
    return math.huge
  end
  return self.batches:next_due()
end

--- Forgets the first claim, which has no job left to start.
function Runner:drop_claim()
  local claim = table.remove(self.queue, 1)
  if not self.queue[1] then
    self.unstarted = 0
  end
  if claim.rate_limited then
    self.start_margin:note(claim.start_by, core.now())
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
    self.claims:record(entry.claim, entry.position, OUTCOME.missing)
    return
  end
  if type(details) == "table" then -- An error reply, or what worker/careful_read.lua has found.
    problem = details.problem or "damaged details: the key is not a hash"
    entry.job.name = details.name or entry.job.name
  end
  recorder.record(self.worker, entry, { kind = "fatal", message = problem })
end

--- Puts a batch's jobs in a slot. Those that were cancelled, whose lease was lost, or that a rate limit no longer
--- allows are left out.
---@param slot integer
---@param batch jobq.Batch
---@return table? job what the middleware gets
---@return jobq.Entry? suspect
function Runner:begin_batch(slot, batch)
  local entries, jobs = {}, {}
  local now = core.now()
  for _, entry in ipairs(batch.entries) do
    local claim = entry.claim
    local late = claim.rate_limited and now > claim.start_by
    if not late and self.claims:join(slot, claim, entry.position, entry.id, batch.name, entry.run.timeout) then
      entries[#entries + 1] = entry
      jobs[#jobs + 1] = entry.job
      self.batched[entry.job] = entry
    else
      self.ran = self.ran - 1
      self.claims:record(claim, entry.position, OUTCOME.unstarted)
    end
    if late then
      self.start_margin:note(claim.start_by, now)
    end
  end
  if not jobs[1] then
    return nil
  end
  local suspect = entries[1].suspects and entries[1]
  self.entries[slot] = { batch = batch, entries = entries, suspect = suspect }
  return { name = batch.name, queue = batch.queue.name, jobs = jobs }, suspect
end

--- A job of an ordered group can start beside the one before it only in the same batch.
---@param batch jobq.Batch|false|nil that of the job before it; false if that is in none, nil if there is no such job
---@param entry jobq.Entry
---@return boolean
local function may_follow(batch, entry)
  if not batch then
    return batch == nil
  end
  return batch.name == entry.job.name and not (batch.full or batch.taken or entry.suspects)
end

--- Takes the next job of a claim. Returns it if its handler is to be called now, and false if no job may start.
---@param slot integer
---@param claim jobq.Claim
---@return table|false|nil job
---@return jobq.Entry? suspect
function Runner:begin_job(slot, claim)
  local job, problem, suspects = self.claims:start(slot, claim)
  if job == nil or job and job._position == #claim.ids then
    self:drop_claim()
  end
  if not job then
    return job
  end
  if not claim.begun then
    claim:begin()
  end
  if self.unstarted > 0 then
    self.unstarted = self.unstarted - 1
  end
  local entry = { claim = claim, position = job._position, job = job, id = job.id }
  if problem then
    self:refuse(slot, entry, problem)
    return nil
  end
  if suspects and self.suspects:needs_guard(suspects) then
    entry.suspects = suspects
  end
  local group = claim.batch_of_group and job.group
  if group and not may_follow(claim.batch_of_group[group], entry) then
    claim:note_overrun(group)
    self.claims:suspend(slot)
    self.claims:record(claim, entry.position, OUTCOME.unstarted)
    return nil
  end
  self.ran = self.ran + 1
  local worker = self.worker
  local batch_options = worker._batches[worker._wrapped[job.name] and job.name or "*"]
  if batch_options then
    entry.run = self.claims:suspend(slot)
    local batch = self.batches:add(entry, batch_options)
    if group then
      claim:note_batch(group, batch)
    end
    return nil
  end
  if group then
    claim:note_batch(group, false)
  end
  local queue = claim.source.queue
  if queue.per_slot ~= 1 then
    queue:set_per_slot(1)
  end
  self.entries[slot] = entry
  return job, entry.suspects and entry
end

--- Starts the next job or batch in a slot, and returns the call to make. Returns nothing if none may start now.
---@param slot integer
---@return function? handler
---@return table? args
---@return table? job
function Runner:begin(slot)
  local job, suspect
  while job == nil do
    local claim = self.queue[1]
    local batch = self.batches.list[1] and self.batches:take(claim)
    if batch then
      job, suspect = self:begin_batch(slot, batch)
    elseif claim then
      job, suspect = self:begin_job(slot, claim)
    else
      return
    end
  end
  if job then
    local handlers = self.worker._wrapped
    local handler = handlers[job.name] or handlers["*"]
    self.running = self.running + 1
    return suspect and self.suspects:guard(suspect, handler) or handler, job.args, job
  end
end

--- Makes the job that listeners get for a failure which another worker could not announce.
---@param queue string
---@param notice {id: string, fields: string[]}
---@return table
function Runner:job_of_notice(queue, notice)
  local stored = core.decode(notice.fields)
  local job = { id = notice.id, name = stored.name, queue = queue, args = stored.args, attempt = stored.failures + 1 }
  job._details = core.strlist(notice.fields)
  return setmetatable(job, self.job_class)
end

--- Gives one job of a running batch its outcome.
---@param job table
---@param result jobq.Outcome
---@return boolean found
function Runner:resolve(job, result)
  local entry = self.batched[job]
  if entry then
    entry.outcome = result
  end
  return entry ~= nil
end

--- Returns the workflow of a job whose own handler is running. The first call makes it.
---@param job table
---@return jobq.Workflow?
function Runner:workflow_of(job)
  if self.workflows[job] then
    return self.workflows[job]
  end
  local claim = self.context:find_claim(job._claim)
  local entry = claim and self.entries[self.claims:slot_of(claim, job._position)] --[[@as jobq.Entry?]]
  if entry and entry.job == job then
    self.workflows[job] = Workflow.new(job, self.worker._hooks, Store.new(self.context, entry))
  end
  return self.workflows[job]
end

--- Returns the set of programs that are ended with a job's run, if that goes on.
---@param job table
---@return table<jobq.Program, true>?
function Runner:programs_of(job)
  local claim = self.context:find_claim(job._claim)
  local slot = claim and self.claims:slot_of(claim, job._position)
  if slot then
    self.programs[slot] = self.programs[slot] or {}
  end
  return self.programs[slot]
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
  if self.programs[slot] then
    for program in pairs(self.programs[slot]) do
      program:close()
    end
    self.programs[slot] = nil
  end
  local run = self.claims:finish(slot, may_record, first, second)
  self.running = self.running - 1
  self.entries[slot] = nil
  local suspect = entry.suspects and entry or entry.suspect
  if suspect then
    self.suspects:release(suspect --[[@as jobq.Entry]])
  end
  if not run then
    return
  end
  local result = outcome.of_call(returned, first, second)
  if workflow then
    self.workflows[entry.job] = nil
    workflow:release(0)
    run.has_checkpoints = true
    result = workflow:conclude(result)
  end
  result = recorder.outcome_of(run, result)
  if result.kind == "deferred" then
    self.ran = self.ran - 1
  end
  if entry.batch then
    for _, each in ipairs(entry.entries) do
      self.batched[each.job] = nil
      each.run.abandoned = run.abandoned
    end
    recorder.record_batch(self.worker, entry.entries, result)
  else
    entry.run = run
    recorder.record(self.worker, entry --[[@as jobq.Entry]], result)
  end
end

return Runner
