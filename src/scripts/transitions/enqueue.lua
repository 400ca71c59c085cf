-- Decides what becomes of requests. docs/guarantees.md has the table of what an enqueue does with an id.
local blocked = require("store.blocked")
local cancel = require("transitions.cancel")
local followups = require("store.followups")
local jobs = require("store.jobs")
local key_types = require("store.key_types")
local letters = require("jobq.protocol.letters")
local list = require("store.ready.list")
local marker = require("store.marker")
local move = require("transitions.move")
local replace = require("transitions.replace")
local requests = require("transitions.requests")
local running = require("store.running")
local totals = require("store.totals")
local waiting = require("store.waiting")

local enqueue = {}

local STATUS = letters.STATUS

---@class jobq.script.Checked
---@field any_live boolean one of the ids may have a live copy
---@field are_plain? boolean no job has an option that matters while it waits
---@field unmarked? boolean the jobs go without a marker
---@field unlimited? boolean no limit on waiting jobs binds them
---@field place? jobq.script.Place among the ready jobs

local SOME_LIVE, NONE_LIVE = { any_live = true }, { any_live = false }
local ACCEPTED = { any_live = true, unlimited = true }
local NONE_LIVE_AND_PLAIN = { any_live = false, are_plain = true }

--- Reads what a batch has to know before its first write. One command spares most batches a look at each id, and jobs
--- that only join the list need no other key checked.
---@param call jobq.script.Call
---@param batch jobq.script.Request[]
---@return jobq.script.Checked
function enqueue.check(call, batch)
  local has_options, last = false, nil
  for i = 1, #batch do
    local options = batch[i].header
    if options.has_options and options ~= last then
      call:need_features_of(options)
      has_options, last = true, options
    end
  end
  local any_live = call.hooks.find_live ~= nil or jobs.any_exists(batch)
  if any_live or has_options or call.settings.max_waiting then
    key_types.check(call)
  else
    list.length(call)
  end
  if has_options then
    call:notify("prepare", batch)
  end
  return any_live and SOME_LIVE or has_options and NONE_LIVE or NONE_LIVE_AND_PLAIN
end

--- Tells whether a request may share its id with a copy.
---@param call jobq.script.Call
---@param copy jobq.script.Job
---@param request jobq.script.Request
---@return boolean
function enqueue.is_alike(call, copy, request)
  return copy.header.name == request.header.name and not (copy.elsewhere or call:ask("differs", copy, request))
end

--- Tells whether a copy's `expires` or `deadline` comes before it could be fetched.
---@param call jobq.script.Call
---@param copy jobq.script.Job?
---@return boolean
local function can_never_run(call, copy)
  local limit = copy and not copy.elsewhere and math.min(copy.expires or math.huge, copy.deadline or math.huge)
  return copy and limit and limit <= math.max(call.now, copy.run_at or 0) or false
end

--- Reads an id's live copy and its follow-up. One that can no longer run expires here, so that it swallows no request.
---@param call jobq.script.Call
---@param id string
---@return jobq.script.Job? job
---@return jobq.script.Job? followup
---@return any is_running
function enqueue.find_copies(call, id)
  local job, is_running = jobs.live(call, id), running.holder(call, id)
  local followup = (job or is_running) and followups.get(call, id) or nil
  if can_never_run(call, followup) then
    move.copies(call, { followup }, { from = "followup", to = "expired" })
    followup = nil
  end
  -- A blocked job is left to a worker, which also takes the word to its children.
  if not is_running and can_never_run(call, job) and not blocked.has(call, id) then
    cancel.expire(call, { id })
    return enqueue.find_copies(call, id)
  end
  return job, followup, is_running
end

--- Decides on a request whose id may have a live copy.
---@param call jobq.script.Call
---@param request jobq.script.Request
---@return string? status nil if it is a new job
---@return any has_begun whether that has to follow a run
local function meet_copies(call, request)
  local id, options = request.id, request.header
  local job, followup, is_running = enqueue.find_copies(call, id)
  if job and job.broken or followup and followup.broken then
    return STATUS.wrong_type
  end
  if is_running and running.is_cancelled(call, id) then
    job = nil
  end
  if job and not enqueue.is_alike(call, job, request) or followup and not enqueue.is_alike(call, followup, request) then
    return STATUS.conflict
  end
  local has_begun = is_running or job and call:ask("has_begun", job)
  local copy = followup or not has_begun and job
  local is_outdated = not is_running and can_never_run(call, job)
  if copy and (options.replace or options.debounce) then
    replace.copy(call, copy, request)
    return STATUS.replaced
  elseif copy or job and (options.unique_until or job.header.unique_until) and not is_outdated then
    return STATUS.duplicate
  end
  return nil, has_begun
end

--- Returns how many jobs may still be added under a max_waiting.
---@param call jobq.script.Call
---@param limit number
---@return number
local function find_room(call, limit)
  local due, delayed = waiting.count(call)
  return call:share(limit) - call:filter("count_backlog", due + delayed)
end

--- Decides on a request that has met no copy, and takes its marker. A duplicate is one even in a full queue.
---@param call jobq.script.Call
---@param request jobq.script.Request
---@param checked jobq.script.Checked
---@param room number
---@param value string of the marker
---@return string? status nil if it is let in
local function admit(call, request, checked, room, value)
  local options, refusal = request.header, nil
  if room <= 0 then
    refusal = STATUS.full
  elseif call.hooks.refusal and not checked.unlimited then
    refusal = call:ask("refusal", request)
  end
  local ignores_marker = checked.unmarked or options.has_options and (options.replace or options.debounce)
  if ignores_marker or marker.take(call, request.id, value, refusal and "0" or options.marker_life) then
    return refusal
  elseif call.settings.rewound and marker.drop_if_outlived(call, request.id) then
    return admit(call, request, checked, room, value)
  end
  return STATUS.duplicate
end

--- Writes a request's hash. A follow-up is then in its place, and has its status. Any other job moves with its batch.
---@param call jobq.script.Call
---@param request jobq.script.Request
---@param is_followup any
---@return string? status
local function create(call, request, is_followup)
  if is_followup then
    request.key = call.keys.followup .. request.id
    redis.call("UNLINK", request.key)
    requests.write(call, request)
    move.copies(call, { request }, { from = "new", to = "followup" })
    return STATUS.queued
  end
  requests.write(call, request)
  if call.hooks.created then
    call:notify("created", request)
  end
end

--- Makes the jobs wait that were created for some of a batch's requests, which are those with no status.
---@param call jobq.script.Call
---@param batch jobq.script.Request[]
---@param statuses table<integer, string>?
---@param first integer
---@param last integer
---@param place? jobq.script.Place
local function place_some(call, batch, statuses, first, last, place)
  local created = {}
  for i = first, last do
    if not (statuses and statuses[i]) then
      created[#created + 1] = batch[i]
    end
  end
  move.to_waiting(call, created, "new", place)
end

---@param call jobq.script.Call
---@param batch jobq.script.Request[] at most a thousand
---@param checked jobq.script.Checked from enqueue.check
---@return table<integer, string>? statuses by position; a request that has none was queued
---@return table<integer, string>? other_ids by position, of the requests to which a feature gave one
function enqueue.batch(call, batch, checked)
  local limit, count, value = call.settings.max_waiting, #batch, marker.SIGN .. call.stamp
  local room = limit and not checked.unlimited and find_room(call, limit) or count
  local ids = count > 1 and { unpack(batch) } or { false } ---@type any[] this gives it its size at once
  local statuses, other_ids, unplaced, duplicates = nil, nil, 1, 0
  local may_rename = call.hooks.other_id
  for i = 1, count do
    local request = batch[i]
    local status, has_begun = nil, nil
    if request.is_repeated then -- The copy that this request meets has to be in its place.
      place_some(call, batch, statuses, unplaced, i - 1, checked.place)
      unplaced = i
    end
    local other_id = may_rename and call:ask("other_id", request)
    if other_id then
      requests.rename(call, request, other_id)
      other_ids = other_ids or {}
      other_ids[i] = other_id
    end
    if checked.any_live or request.is_repeated or other_id then
      status, has_begun = meet_copies(call, request)
    end
    status = status or admit(call, request, checked, room, value)
    if not status then
      room = room - 1
      status = create(call, request, has_begun)
    end
    if status then
      statuses = statuses or {}
      statuses[i] = status
      duplicates = duplicates + (status == STATUS.duplicate and 1 or 0)
    end
    ids[i] = request.id
  end
  if checked.are_plain and not statuses and unplaced == 1 then
    move.jobs(call, { from = "new", to = "ready", ids = ids })
  else
    place_some(call, batch, statuses, unplaced, count, checked.place)
  end
  if duplicates > 0 then
    totals.add(call, "duplicates", duplicates)
  end
  return statuses, other_ids
end

--- Enqueues one job that comes from inside Redis, on keys that have been checked.
---@param call jobq.script.Call
---@param request jobq.script.Request
---@param is_unlimited? boolean whether it is let in past any `max_waiting`
---@return string status
function enqueue.one(call, request, is_unlimited)
  call:notify("prepare", { request })
  local statuses = enqueue.batch(call, { request }, is_unlimited and ACCEPTED or SOME_LIVE)
  return statuses and statuses[1] or STATUS.queued
end

return enqueue
