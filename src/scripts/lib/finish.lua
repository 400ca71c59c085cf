-- The only code that ends a run or a job. Each function takes a batch: it decides job by job, and `commit` then writes
-- what the jobs have in common with a few variadic commands.
local clock = require("lib.clock")
local followups = require("lib.followups")
local jobs = require("lib.jobs")
local partition = require("lib.partition")
local protocol = require("jobq.protocol.letters")
local running = require("lib.running")
local totals = require("lib.totals")
local keys, present, OUTCOME, RESULT = partition.keys, partition.present, protocol.OUTCOME, protocol.RESULT

local finish = {}

local MAX_KEPT = 10000 -- This many finished records of one state can be listed.
local MAX_DELETED = 2000 -- One command takes this many keys.
local MAX_UNLINKED = 16 -- Only a small batch can have large jobs, which are worth freeing in the background.

local HANDED_BACK =
  { [OUTCOME.unstarted] = true, [OUTCOME.interrupted] = true, [OUTCOME.suspect] = true, [OUTCOME.throttled] = true }

-- What `commit` has to write.
local deleted, kept, to_front, to_back, died = {}, {}, {}, {}, 0

local function delete_keys()
  for first = 1, #deleted, MAX_DELETED do
    local last = math.min(first + MAX_DELETED - 1, #deleted)
    redis.call(#deleted > MAX_UNLINKED and "DEL" or "UNLINK", unpack(deleted, first, last))
  end
  deleted = {}
end

local function commit()
  delete_keys()
  for state, index in pairs(kept) do
    local key = keys.kept .. state
    pcall(require("lib.variadic"), "ZADD", key, index)
    redis.pcall("ZREMRANGEBYRANK", key, "0", -MAX_KEPT - 1)
    if redis.call("PTTL", key) < index.longest then
      redis.call("PEXPIRE", key, index.longest)
    end
  end
  if to_front[1] or to_back[1] then
    require("lib.waiting").add(to_front, "front")
    require("lib.waiting").add(to_back, "back")
  end
  if died > 0 then
    require("lib.dead").prune(died)
  end
  kept, to_front, to_back, died = {}, {}, {}, 0
end

--- Counts jobs whose details are gone.
---@param count number
function finish.lost(count)
  totals.add("lost", count)
end

---@param job jobq.script.Job
---@param state string
---@param result? string
local function keep_record(job, state, result)
  local keep, index = job.header.keep, kept[state] or { longest = 0 }
  local fields = { state = state, ended = job.ended or clock.unique(), result = result }
  if state == "done" and job.failures > 0 then
    fields.error, fields.traceback = false, false
  end
  jobs.set(job, fields)
  jobs.move(job, keys.finished .. job.id)
  local life = job.ended < clock.now and math.ceil(keep - (clock.now - job.ended) / 1000) or keep
  redis.call("PEXPIRE", job.key, clock.digits(life))
  index[#index + 1], index[#index + 2] = clock.digits(job.ended + keep * 1000), job.id
  kept[state], index.longest = index, math.max(index.longest, keep)
end

---@param job jobq.script.Job
local function bury(job)
  jobs.set(job, { state = "dead", ended = job.ended or clock.unique() })
  jobs.move(job, keys.dead_job .. job.id)
  redis.call("UNLINK", keys.finished .. job.id)
  redis.call("ZADD", keys.dead, clock.digits(job.ended), job.id)
  died = died + 1
end

--- Ends copies of jobs, which are neither waiting nor running by now.
---@param ids string[]
---@param state "done"|"dead"|"expired"|"cancelled"
---@param copies table<integer, jobq.script.Job> by position; not needed for one that is done and leaves no record
---@param results? table<integer, string> by position
---@param is_bare? boolean they leave no record, and have neither a memory nor a parent
local function end_jobs(ids, state, copies, results, is_bare)
  if partition.workflow_keys and not is_bare then
    require("lib.workflow").end_jobs(ids, state, copies, results)
  end
  local details, count = keys.details, #deleted
  totals.add(state == "dead" and "died" or state, #ids)
  for i = 1, #ids do
    local job = copies[i]
    if job and state ~= "done" then
      require("lib.marker").release(job, state == "dead" and "endless" or "any")
    end
    if job and job.group and state ~= "done" and job.key ~= keys.followup .. job.id then
      require("lib.groups.parked").release_head(job.id)
    end
    if job and state == "dead" then
      bury(job)
    elseif job and job.header.keep > 0 then
      keep_record(job, state, results and results[i])
    else
      count = count + 1
      deleted[count] = job and job.key or details .. ids[i]
    end
    if job and job.watched then -- Somebody is in q:wait for it.
      redis.pcall("XADD", keys.endings, "MAXLEN", "~", "10000", "*", "id", job.id)
      redis.call("PEXPIRE", keys.endings, "60000")
    end
  end
end

--- Makes an id's follow-up, if it has one, the live copy.
---@param id string
---@return jobq.script.Job?
local function promote_followup(id)
  local followup, lost = followups.take(id)
  if followup then
    delete_keys() -- One of them may be the key that it moves to.
    jobs.make_live(followup)
    if present.listing then
      require("lib.listing").note_moved({ followup })
    end
  elseif lost then
    finish.lost(1)
  end
  return followup
end

--- Lets go of what an id holds, when the details of its live copy are gone.
---@param id string
local function release_lost(id)
  if partition.group_keys then
    require("lib.groups.parked").release_head(id)
  end
  if partition.workflow_keys then
    require("lib.workflow").lose(id)
  end
  to_back[#to_back + 1] = not jobs.live(id) and promote_followup(id) or nil -- It may have been enqueued again since.
end

--- Ends a run that has failed or asked for a later one. Only one copy may wait, so a follow-up takes over, unless the
--- job has a memory.
---@param job jobq.script.Job
---@param outcome string
---@param note string
---@return string result
local function retry_or_bury(job, outcome, note)
  local fields = require("lib.retry")(job, outcome, note)
  local followup = present.followups and not job.memory and jobs.own(followups.get(job.id))
  if followup then
    local equal = jobs.comparer(job)(followup)
    require("lib.marker").release(job, "endless")
    redis.call("UNLINK", job.key)
    followup = assert(promote_followup(job.id))
    jobs.set(followup, { watched = job.watched or nil })
    if not equal then
      totals.add("superseded")
      to_back[#to_back + 1] = followup
      return RESULT.superseded
    end
    totals.add("died", fields.run_at and 0 or 1) -- Both copies die, and only the follow-up leaves a record.
    fields.run_at = fields.run_at and math.max(fields.run_at, followup.run_at or 0)
    fields.rank = job.group and job.rank
    job, fields.solo = followup, fields.solo or job.solo or nil
  end
  fields.since = job.header.debounce and fields.run_at -- For the next run, debounce_max counts from here.
  jobs.set(job, fields)
  if not fields.run_at then
    end_jobs({ job.id }, "dead", { job })
    to_back[#to_back + 1] = promote_followup(job.id)
    return RESULT.dead
  end
  if job.group then
    require("lib.groups.parked").keep_head(job)
  end
  to_back[#to_back + 1] = job
  local is_put_off = outcome == OUTCOME.later or outcome == OUTCOME.unhandled
  totals.add("retried", is_put_off and 0 or 1)
  return is_put_off and RESULT.postponed or RESULT.retried
end

--- Ends a run at job:sleep or job:await.
---@param job jobq.script.Job
---@param key string
local function suspend(job, key)
  local run_at = require("lib.workflow").suspend(job, key)
  jobs.set(job, { run_at = run_at, expires = false, solo = false, unhandled = false })
  if job.group then
    require("lib.groups.parked").keep_head(job)
  end
  if run_at then
    to_back[#to_back + 1] = job
  else
    require("lib.waiting").block(job)
  end
end

--- Ends a run that did not succeed.
---@param id string
---@param outcome string
---@param note? string
---@return string result
local function end_run(id, outcome, note)
  local job = jobs.own(jobs.live(id))
  if outcome == OUTCOME.missing or not job then
    finish.lost(1)
    release_lost(id)
    return RESULT.lost
  elseif outcome == OUTCOME.suspended then
    suspend(job, note or "")
    return RESULT.postponed
  elseif
    outcome == OUTCOME.fatal_together
    or outcome == OUTCOME.failed_together and job.failures + 1 >= job.header.attempts
  then
    jobs.set(job, { alone = "1", expires = false }) -- No job dies of a neighbour's fault.
    to_front[#to_front + 1] = job
    return RESULT.handed_back
  elseif HANDED_BACK[outcome] then
    if outcome == OUTCOME.throttled then
      require("lib.limits").throttle(tonumber(note) or 0, job.group)
    end
    if outcome ~= OUTCOME.unstarted then
      jobs.set(job, { solo = outcome == OUTCOME.suspect and "1" or nil, expires = false })
    end
    to_front[#to_front + 1] = job
    return RESULT.handed_back
  end
  return retry_or_bury(job, outcome, note or "0:")
end

--- Runs that have the same outcome.
---@class jobq.script.Runs
---@field ids string[]
---@field outcome string
---@field notes? table<integer, string> by position: a result, or what lib/retry.lua takes

---@param runs jobq.script.Runs
---@return string results
local function end_runs(runs)
  local ids, outcome, notes, each = runs.ids, runs.outcome, runs.notes or {}, {}
  if present.cancelling and ids[2] then -- Any of them may have been cancelled, which overrides the outcome.
    for i, id in ipairs(ids) do
      each[i] = end_runs({ ids = { id }, outcome = outcome, notes = { notes[i] } })
    end
    return table.concat(each)
  end
  local result = RESULT.done
  if present.cancelling and redis.call("SREM", keys.cancelling, ids[1]) == 1 then
    local job = jobs.own(jobs.live(ids[1])) -- The cancel has ended it, and left the details for the worker to read.
    redis.call("UNLINK", job and job.key or keys.absent)
    result = RESULT.cancelled
  elseif outcome == OUTCOME.done or outcome == OUTCOME.done_with_record or outcome == OUTCOME.done_in_workflow then
    for i = 1, (outcome == OUTCOME.done_with_record or partition.has_adopted) and #ids or 0 do
      each[i] = jobs.own(jobs.live(ids[i]))
    end
    end_jobs(ids, "done", each, notes, outcome == OUTCOME.done and not partition.has_adopted)
  else
    for i, id in ipairs(ids) do
      each[i] = end_run(id, outcome, notes[i])
    end
    return table.concat(each)
  end
  for i = 1, present.followups and #ids or 0 do
    to_back[#to_back + 1] = promote_followup(ids[i])
  end
  return result:rep(#ids)
end

--- Ends runs. Jobs that are handed back keep their order.
---@param batches jobq.script.Runs[]
---@return string[] results for each batch, a letter for each run
function finish.runs(batches)
  local results, ids, count = {}, {}, 0
  for _, runs in ipairs(batches) do
    local more = runs.ids
    for i = 1, #more do
      ids[count + i] = more[i]
    end
    count = count + #more
  end
  running.remove(ids)
  if partition.group_keys then
    require("lib.groups.runs").release(ids)
  end
  for i, runs in ipairs(batches) do
    results[i] = runs.ids[1] and end_runs(runs) or ""
  end
  commit()
  return results
end

--- Ends live jobs that have been taken out of lib/waiting.lua, and will not run.
---@param ids string[]
---@param state "expired"|"cancelled"
---@return number ended
function finish.waiting(ids, state)
  local ended = 0
  for _, id in ipairs(ids) do
    local is_running = running.holder(id)
    local job = not is_running and jobs.own(jobs.live(id))
    if job then
      end_jobs({ id }, state, { job })
      to_back[#to_back + 1], ended = promote_followup(id), ended + 1
    elseif not is_running then
      release_lost(id)
    end
  end
  commit()
  return ended
end

--- Ends live jobs that have been taken out of lib/waiting.lua, and whose details are gone.
---@param ids string[]
function finish.vanished(ids)
  finish.lost(#ids)
  for _, id in ipairs(ids) do
    release_lost(id)
  end
  commit()
end

--- Ends a job that has just been created by an import, at the time in its field `ended`.
---@param job jobq.script.Job
---@param state "done"|"dead"|"expired"|"cancelled"
---@param result? string
function finish.imported(job, state, result)
  end_jobs({ job.id }, state, { job }, { result })
  commit()
end

--- Cancels the follow-ups of ids.
---@param ids string[]
---@return number ended
function finish.followups(ids)
  local ended = 0
  for _, id in ipairs(ids) do
    local job = followups.take(id)
    if job then
      end_jobs({ id }, "cancelled", { job })
      ended = ended + 1
    end
  end
  commit()
  return ended
end

--- Cancels a running job. Its id stays in `running` until its worker reports, so that no other run overlaps it.
---@param job jobq.script.Job
---@return number ended
function finish.cancel_running(job)
  if redis.call("SADD", keys.cancelling, job.id) == 0 then
    return 0
  end
  -- The worker may be about to read the details, so a copy becomes the record. Ending it removes the copy's key.
  redis.call("COPY", job.key, keys.absent, "REPLACE")
  job.key, present.cancelling = keys.absent, true
  end_jobs({ job.id }, "cancelled", { job })
  commit()
  return 1
end

return finish
