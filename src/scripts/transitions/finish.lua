-- Ends runs. It decides job by job where each goes, and then moves those that go the same way together.
local arguments = require("store.arguments")
local followups = require("store.followups")
local jobs = require("store.jobs")
local letters = require("jobq.protocol.letters")
local limits = require("store.limits")
local marker = require("store.marker")
local move = require("transitions.move")
local names = require("store.names")
local notices = require("store.notices")
local remove = require("transitions.remove")
local retry = require("transitions.retry")
local running = require("store.running")
local story = require("store.story")
local suspicion = require("transitions.suspicion")
local wake = require("transitions.wake")

local finish = {}

local OUTCOME, RESULT = letters.OUTCOME, letters.RESULT
local NO_NOTES = {}
local IS_DONE = { [OUTCOME.done] = true, [OUTCOME.done_with_record] = true, [OUTCOME.done_with_ties] = true }
local HAS_NOT_STARTED = { [OUTCOME.unstarted] = true, [OUTCOME.unhandled] = true, [OUTCOME.deferred] = true }
local CRASH = "the worker died, or lost its lease, while it ran this job"
local BESIDE = "its worker ended because of another job"
local DEFERRAL = 500000 -- A suspect that has to wait for others is tried again after this long.

--- Runs that have the same outcome.
---@class jobq.script.Runs
---@field ids string[]
---@field outcome string
---@field notes? table<integer, string> by position: a result, or what transitions/retry.lua takes
---@field results? string|false once they have ended, a letter for each

--- Where the jobs go that have not succeeded.
---@class jobq.script.Plan
---@field handed_back jobq.script.Job[]
---@field retried jobq.script.Job[]
---@field put_off jobq.script.Job[] these wait without having used an attempt
---@field blocked jobq.script.Job[]
---@field dead jobq.script.Job[]
---@field stopped jobq.script.Job[] these were cancelled while they ran
---@field lost string[]
---@field worker? string the one that had the runs

---@return jobq.script.Plan
local function new_plan()
  return { handed_back = {}, retried = {}, put_off = {}, blocked = {}, dead = {}, stopped = {}, lost = {} }
end

--- Only one copy may wait, so the follow-up of a job that has to run again takes its place.
---@param call jobq.script.Call
---@param job jobq.script.Job
---@param followup jobq.script.Job
---@param fields table those for the job's next run; they are changed to suit the follow-up
---@return jobq.script.Job live
---@return boolean is_equal whether it has the same arguments, and so inherits the attempts used and the backoff
local function hand_over(call, job, followup, fields)
  local is_equal = arguments.are_equal(arguments.read(job), arguments.read(followup))
  local total = "superseded" ---@type string|false
  if is_equal then
    total = not fields.run_at and "died" -- Both copies die, and only the follow-up leaves a record.
    story.pass_on(job, fields)
  end
  move.copies(call, { job }, { from = "taken", to = "removed", total = total })
  local live = assert(wake.take_followup(call, job.id))
  jobs.set(call, live, { watched = job.watched or nil })
  if fields.run_at and (live.run_at or 0) > fields.run_at then
    fields.run_at = live.run_at
    fields.reason = nil -- It goes on waiting for its own reason.
  end
  fields.rank = job.rank
  return live, is_equal
end

--- Plans for a run that has failed, or has asked for a later one.
---@param call jobq.script.Call
---@param plan jobq.script.Plan
---@param job jobq.script.Job
---@param outcome string
---@param note string
---@return string result
local function plan_retry(call, plan, job, outcome, note)
  local fields = retry.fields(call, job, outcome, note)
  local followup = call.optional.followups and jobs.own(followups.get(call, job.id))
  if followup and not call:ask("has_begun", job) then
    local is_equal
    job, is_equal = hand_over(call, job, followup, fields)
    if not is_equal then
      table.insert(plan.put_off, job)
      return RESULT.superseded
    end
    marker.note_start(call, job)
  end
  fields.timed = fields.reason and call.now
  if job.header.debounce then
    fields.since = fields.run_at -- For the next run, debounce_max counts from here.
  end
  jobs.set(call, job, fields)
  if not fields.run_at then
    table.insert(plan.dead, job)
    return RESULT.dead
  end
  job.has_run = true
  if outcome == OUTCOME.later or outcome == OUTCOME.unhandled then
    table.insert(plan.put_off, job)
    return RESULT.postponed
  end
  table.insert(plan.retried, job)
  return RESULT.retried
end

---@param call jobq.script.Call
---@param plan jobq.script.Plan
---@param job jobq.script.Job
---@param fields? table reserved ones to set, after a run that had begun
---@return string result
local function hand_back(call, plan, job, fields)
  if fields then
    fields.expires = false
    jobs.set(call, job, fields)
  end
  table.insert(plan.handed_back, job)
  return RESULT.handed_back
end

--- Plans for a run that has ended at a point from which it will go on. A feature says what it waits for.
---@param call jobq.script.Call
---@param plan jobq.script.Plan
---@param job jobq.script.Job
---@param note string a letter of WAIT, and what that feature has to know
---@return string result
local function plan_suspension(call, plan, job, note)
  local reason, run_at = call:ask("suspend", job, note:sub(1, 1), note:sub(2))
  if not reason then -- What it was going to wait for has happened already.
    return hand_back(call, plan, job, { reason = false, unhandled = false })
  end
  jobs.set(call, job, { reason = reason, run_at = run_at, timed = call.now, expires = false, unhandled = false })
  job.has_run = true
  table.insert(run_at and plan.put_off or plan.blocked, job)
  return RESULT.postponed
end

--- Plans for a failure that the job's own worker cannot announce.
---@param call jobq.script.Call
---@param plan jobq.script.Plan
---@param job jobq.script.Job
---@param outcome string
---@param note string
---@return string result
local function plan_unheard(call, plan, job, outcome, note)
  local fields = notices.describe(job)
  local result = plan_retry(call, plan, job, outcome, note)
  notices.add(call, { id = job.id, result = result, message = note:match(":(.*)"), fields = fields })
  return result
end

--- Plans for a run that has begun, and has left its worker alive.
---@param call jobq.script.Call
---@param plan jobq.script.Plan
---@param job jobq.script.Job
---@param outcome string
---@param note? string
---@return string result
local function plan_clean_run(call, plan, job, outcome, note)
  if job.suspects then
    jobs.set(call, job, { suspects = false })
  end
  local is_last_attempt = job.failures + 1 >= job.header.attempts
  if outcome == OUTCOME.suspended then
    return plan_suspension(call, plan, job, note or "")
  elseif outcome == OUTCOME.fatal_together or outcome == OUTCOME.failed_together and is_last_attempt then
    -- No job dies of a neighbour's fault.
    return hand_back(call, plan, job, { alone = "1", history = retry.history_of_batch(call, job, note or "") })
  elseif outcome == OUTCOME.split then
    return hand_back(call, plan, job, { alone = note, history = retry.history_of_batch(call, job, "") })
  elseif outcome == OUTCOME.throttled then
    limits.throttle(call, tonumber(note) or 0, job)
    return hand_back(call, plan, job, {})
  elseif outcome == OUTCOME.interrupted then
    return hand_back(call, plan, job, { history = story.with_run(call, job, "interrupted") })
  elseif outcome == OUTCOME.abandoned then
    return plan_unheard(call, plan, job, outcome, note or "0:")
  end
  return plan_retry(call, plan, job, outcome, note or "0:")
end

--- Plans for a run that has not succeeded.
---@param call jobq.script.Call
---@param plan jobq.script.Plan
---@param id string
---@param outcome string
---@param note? string
---@return string result
local function plan_run(call, plan, id, outcome, note)
  local job = jobs.own(jobs.live(call, id))
  if outcome == OUTCOME.missing or not job then
    table.insert(plan.lost, id)
    return RESULT.lost
  end
  job.worker = plan.worker or false
  if job.step then
    job.last_step = job.step
    jobs.set(call, job, { step = false })
  end
  if not HAS_NOT_STARTED[outcome] then
    marker.note_start(call, job)
  end
  if outcome == OUTCOME.unstarted then
    return hand_back(call, plan, job)
  elseif outcome == OUTCOME.deferred then
    jobs.set(call, job, { reason = "suspect", run_at = call:unique_time() + DEFERRAL, timed = call.now })
    job.has_run = true
    table.insert(plan.put_off, job)
    return RESULT.postponed
  elseif outcome ~= OUTCOME.crashed then
    return plan_clean_run(call, plan, job, outcome, note)
  end
  note = note or suspicion.NOTE.unknown
  local suspects, is_charged = suspicion.after_crash(job, note)
  if is_charged then
    names.add(call, job.header.name, 1, 1, 0)
    return plan_unheard(call, plan, job, outcome, "0:" .. (note:match("^.(%a.*)") or CRASH))
  end
  local is_innocent = note == suspicion.NOTE.innocent
  local history = story.with_run(call, job, is_innocent and "interrupted" or "crashed", is_innocent and BESIDE or CRASH)
  return hand_back(call, plan, job, { suspects = suspects, history = history })
end

---@param call jobq.script.Call
---@param plan jobq.script.Plan
local function carry_out(call, plan)
  local stopped, dead = { from = "taken", to = "removed" }, { from = "taken", to = "dead" }
  move.copies(call, plan.stopped, stopped)
  move.copies(call, plan.dead, dead)
  move.copies(call, plan.blocked, { from = "taken", to = "blocked" })
  move.to_waiting(call, plan.retried, "taken", "back", "retried")
  move.to_waiting(call, plan.put_off, "taken")
  move.copies(call, plan.handed_back, { from = "taken", to = "ready", place = "front" })
  wake.followups(call, stopped.ids)
  wake.followups(call, dead.ids)
  wake.after_loss(call, { from = "taken", ids = plan.lost })
  if plan.dead[1] then
    remove.outdated(call, #plan.dead)
  end
end

--- Adds runs to the one move of those that have succeeded in the same way. It takes over their lists.
---@param call jobq.script.Call
---@param done table<string, jobq.script.Move|false> by outcome
---@param runs jobq.script.Runs
---@param from jobq.script.State
local function add_done(call, done, runs, from)
  local outcome, ids, notes = runs.outcome, runs.ids, runs.notes
  local batch, count = done[outcome], 0
  if batch then
    count = #batch.ids
    for i = 1, #ids do
      batch.ids[count + i] = ids[i]
    end
  else
    batch = { from = from, to = "done", ids = ids, outcome = outcome }
    done[outcome] = batch
  end
  if notes then
    batch.results = batch.results or {}
    for i = 1, #ids do
      batch.results[count + i] = notes[i]
    end
  end
  if outcome == OUTCOME.done_with_record or not jobs.are_keys_known(call) then
    batch.jobs = batch.jobs or {}
    for i = 1, #ids do
      batch.jobs[count + i] = jobs.at_success(call, ids[i])
    end
  end
end

--- Plans for runs one by one. A cancel overrides a run's outcome: it has ended the job, and left the details for the
--- worker to read.
---@param call jobq.script.Call
---@param plan jobq.script.Plan
---@param done table<string, jobq.script.Move|false>
---@param runs jobq.script.Runs
---@return string results
local function plan_each(call, plan, done, runs)
  local results, notes = {}, runs.notes or NO_NOTES
  for i, id in ipairs(runs.ids) do
    if running.take_cancel(call, id) then
      table.insert(plan.stopped, jobs.own(jobs.live(call, id)) or { id = id, key = call.keys.absent })
      results[i] = RESULT.cancelled
    elseif IS_DONE[runs.outcome] then
      add_done(call, done, { ids = { id }, outcome = runs.outcome, notes = { notes[i] } }, "taken")
      results[i] = RESULT.done
    else
      results[i] = plan_run(call, plan, id, runs.outcome, notes[i])
    end
  end
  return table.concat(results)
end

--- Takes runs out of `running` together, and plans for each.
---@param call jobq.script.Call
---@param batches jobq.script.Runs[]
---@param done table<string, jobq.script.Move|false>
---@param worker? string
---@return jobq.script.Plan
local function plan_all(call, batches, done, worker)
  local ids = {}
  for _, runs in ipairs(batches) do
    for _, id in ipairs(runs.ids) do
      ids[#ids + 1] = id
    end
  end
  move.jobs(call, { from = "running", to = "taken", ids = ids })
  local plan = new_plan()
  plan.worker = worker
  for _, runs in ipairs(batches) do
    runs.results = plan_each(call, plan, done, runs)
  end
  return plan
end

--- Ends runs, and gives each batch its `results`. Jobs that are handed back keep their order.
---@param call jobq.script.Call
---@param batches jobq.script.Runs[]
---@param worker? string the one that had them, if it is known
function finish.runs(call, batches, worker)
  local done, others = { [OUTCOME.done] = false }, nil -- A table that has room for an entry is cheaper to fill.
  local any_cancelled = call.optional.cancelling
  for i = 1, #batches do
    local runs = batches[i]
    if IS_DONE[runs.outcome] and not any_cancelled then
      runs.results = runs.ids[2] and RESULT.done:rep(#runs.ids) or RESULT.done
      add_done(call, done, runs, "running")
    else
      others = others or {}
      others[#others + 1] = runs
    end
  end
  local plan = others and plan_all(call, others, done, worker)
  for _, batch in next, done do
    if batch then
      move.jobs(call, batch)
      wake.followups(call, batch.ids)
    end
  end
  if plan then
    carry_out(call, plan)
  end
end

--- Makes a blocked job dead.
---@param call jobq.script.Call
---@param job jobq.script.Job
---@param message string
function finish.blocked(call, job, message)
  local plan = new_plan()
  move.copies(call, { job }, { from = "blocked", to = "taken" })
  plan_unheard(call, plan, job, OUTCOME.fatal, "0:" .. message)
  carry_out(call, plan)
end

return finish
