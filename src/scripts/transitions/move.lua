-- The one transition. Every move of jobs between states goes through `move.jobs`, for a batch at a time. It takes them
-- out of their old state, calls the hooks, puts them into the new state, and keeps the totals.
local blocked = require("store.blocked")
local commands = require("store.commands")
local dead = require("store.dead")
local delayed = require("store.delayed")
local endings = require("store.endings")
local followups = require("store.followups")
local jobs = require("store.jobs")
local kept = require("store.kept")
local marker = require("store.marker")
local notes = require("store.notes")
local ready = require("store.ready")
local running = require("store.running")
local totals = require("store.totals")

local move = {}

---@alias jobq.script.State
---| "new" its hash has just been written
---| "ready"
---| "delayed"
---| "blocked"
---| "followup"
---| "running"
---| "taken" it is the live copy and in no state, until this call has decided what becomes of it
---| "done"
---| "expired"
---| "cancelled"
---| "kept" it is the record of a job in one of those three states
---| "dead"
---| "lost" its hash is gone
---| "removed" its hash is deleted, and the job has not ended by that

---@class jobq.script.Move
---@field from jobq.script.State
---@field to jobq.script.State
---@field ids string[] after a move to "running", those that were free
---@field jobs? jobq.script.Job[] by position. Jobs that only join the list need none to become ready, unless they are
--- new and need notes. The other states that take only ids say so below.
---@field is_popped? boolean the structure of `from` has handed them out, and has them no longer
---@field place? jobq.script.Place among the ready jobs, the back by default
---@field holder? string of jobs that start running
---@field outcome? string the letter of jobs that are done
---@field results? table<integer, string> of jobs that are done, by position
---@field total? string|false the one that counts them, in place of the new state's own

local NO_JOBS = {}
local WAITS = { ready = true, delayed = true, blocked = true }
local IS_LIVE = { ready = true, delayed = true, blocked = true, taken = true }
local IS_KEPT = { done = true, expired = true, cancelled = true }
local TOTALS = { done = "done", dead = "died", expired = "expired", cancelled = "cancelled", lost = "lost" }

---@param call jobq.script.Call
---@param batch jobq.script.Move
local function leave(call, batch)
  local from = batch.from
  if from == "running" then
    running.remove(call, batch.ids)
  elseif from == "delayed" then
    delayed.remove(call, batch.ids)
  elseif from == "blocked" then
    blocked.remove(call, batch.ids)
  elseif from == "followup" then
    followups.remove(call, batch.ids)
  elseif from == "dead" then
    dead.remove(call, batch.ids)
  elseif from == "ready" or from == "kept" then
    for _, job in ipairs(batch.jobs) do
      (from == "ready" and ready or kept).remove(call, job)
    end
  end
end

--- An id has one dead copy and one kept record, so a job that ends displaces earlier ones. The features hear of each.
--- A death displaces a kept record too, unless it is imported and came before that.
---@param call jobq.script.Call
---@param batch jobq.script.Move
local function displace_records(call, batch)
  local keys, is_death = call.keys, batch.to == "dead"
  for i, id in ipairs(batch.ids) do
    local job = batch.jobs[i]
    if job and is_death then
      call:notify("displacing", "dead", id, keys.dead_job .. id)
      if not (job.restored and kept.has_ended_after(call, id, job.ended)) then
        call:notify("displacing", "kept", id, keys.finished .. id)
        kept.delete(call, id)
      end
    elseif job and job.header.keep > 0 then
      call:notify("displacing", "kept", id, keys.finished .. id)
    end
  end
end

--- A job that is done and leaves no record needs only its id.
---@param call jobq.script.Call
---@param batch jobq.script.Move
local function end_jobs(call, batch)
  local state, ids, copies = batch.to, batch.ids, batch.jobs or NO_JOBS
  local deleted = { false } ---@type any[] a list that starts with room for one is cheaper to fill
  local details, count, index = call.keys.details, 0, nil
  for i = 1, #ids do
    local job = copies[i]
    if job and state ~= "done" and state ~= "dead" then
      marker.release(call, job)
    end
    if job and state == "dead" then
      dead.add(call, job)
    elseif job and job.header.keep > 0 then
      index = index or { longest = 0 }
      kept.add(call, job, state, (batch.results or NO_JOBS)[i], index)
    else
      count = count + 1
      deleted[count] = job and job.key or details .. ids[i]
    end
    if job and job.watched then
      endings.announce(call, job.id)
    end
  end
  commands.delete(deleted)
  if index then
    kept.write_index(call, state, index)
  end
end

--- "running", "taken" and "lost" need only ids.
---@param call jobq.script.Call
---@param batch jobq.script.Move
local function enter(call, batch)
  local to = batch.to
  if to == "ready" then
    ready.push(call, batch.jobs, batch.ids, batch.place or "back")
  elseif to == "running" then
    batch.ids = running.add(call, batch.ids, batch.holder)
  elseif to == "delayed" then
    delayed.add(call, batch.jobs)
  elseif to == "blocked" then
    blocked.add(call, batch.ids)
  elseif to == "followup" then
    followups.add(call, batch.jobs)
  elseif to == "removed" then
    local keys = {}
    for i, job in ipairs(batch.jobs) do
      keys[i] = job.key
    end
    commands.delete(keys)
  elseif to ~= "taken" and to ~= "lost" then
    end_jobs(call, batch)
  end
end

--- A move to the state that the jobs are in gives them their new time there.
---@param call jobq.script.Call
---@param batch jobq.script.Move
function move.jobs(call, batch)
  local from, to, count, hooks = batch.from, batch.to, #batch.ids, call.hooks
  if count == 0 then
    return
  end
  if from ~= to and from ~= "new" and from ~= "taken" and not batch.is_popped then
    leave(call, batch)
  end
  if WAITS[from] and not WAITS[to] then
    notes.remove(call, batch.ids)
  end
  if hooks.left and from ~= to then
    call:notify("left", batch)
  end

  if (from == "followup" or from == "dead") and IS_LIVE[to] then
    for _, job in ipairs(batch.jobs) do
      jobs.make_live(call, job)
    end
  end
  if batch.jobs and (to == "dead" or hooks.displacing and IS_KEPT[to]) then
    displace_records(call, batch)
  end
  if hooks.entering then
    call:notify("entering", batch)
  end
  if batch.jobs and WAITS[to] and not WAITS[from] then
    notes.add(call, batch.jobs)
  end
  enter(call, batch)
  if hooks.entered then
    call:notify("entered", batch)
  end

  if from == "new" then
    totals.add(call, "queued", count)
  end
  local total = batch.total
  if total == nil then
    total = TOTALS[to]
  end
  if total then
    totals.add(call, total, count)
  end
end

--- Moves jobs that have been read. `batch` says where, and gets their ids.
---@param call jobq.script.Call
---@param list jobq.script.Job[]
---@param batch table a jobq.script.Move without `ids` and `jobs`
function move.copies(call, list, batch)
  local ids = {}
  for i = 1, #list do
    ids[i] = list[i].id
  end
  batch.ids = ids
  batch.jobs = list
  move.jobs(call, batch)
end

---@param call jobq.script.Call
---@param list jobq.script.Job[]
---@param from jobq.script.State
---@param place? jobq.script.Place
---@param total? string
local function split_by_time(call, list, from, place, total)
  local due, later = {}, {}
  for _, job in ipairs(list) do
    local part = job.run_at and job.run_at > call.now and later or due
    part[#part + 1] = job
  end
  move.copies(call, later, { from = from, to = "delayed", total = total })
  move.copies(call, due, { from = from, to = "ready", place = place, total = total })
end

--- Makes each job ready or delayed, by its time.
---@param call jobq.script.Call
---@param list jobq.script.Job[]
---@param from jobq.script.State
---@param place? jobq.script.Place
---@param total? string
function move.to_waiting(call, list, from, place, total)
  local ids, now = { "" }, call.now
  for i = 1, #list do
    local job = list[i]
    if job.run_at and job.run_at > now then
      return split_by_time(call, list, from, place, total)
    end
    ids[i] = job.id
  end
  if list[1] then
    local batch = { from = from, to = "ready", ids = ids, jobs = list }
    if place or total then
      batch.place, batch.total = place, total
    end
    move.jobs(call, batch)
  end
end

return move
