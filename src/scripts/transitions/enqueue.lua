-- Makes jobs of a batch of requests, apart from those that meet a copy or a marker, or find no room.
local copies = require("transitions.copies")
local jobs = require("store.jobs")
local key_types = require("store.key_types")
local letters = require("jobq.protocol.letters")
local list = require("store.ready.list")
local marker = require("store.marker")
local move = require("transitions.move")
local requests = require("transitions.requests")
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

--- Returns how many jobs may still be added under a max_waiting.
---@param call jobq.script.Call
---@param limit number
---@return number
local function find_room(call, limit)
  local due, delayed = waiting.count(call)
  return call:share(limit) - call:filter("count_backlog", due + delayed)
end

--- Tells whether a request gets past a marker that it has met, because that should have run out; see rewind.lua.
---@param call jobq.script.Call
---@param request jobq.script.Request
---@param life string of its own marker
---@return any
local function outlasts_marker(call, request, life)
  return call.settings.rewound
    and marker.drop_if_outlived(call, request.id)
    and marker.take(call, request.id, marker.value(call.stamp), life)
end

--- Returns the status of a new job for which there is no room. A duplicate is one even in a full queue.
---@param call jobq.script.Call
---@param request jobq.script.Request
---@param checked jobq.script.Checked
---@param room number
---@param is_judged any whether a feature has to hear of each job
---@return string?
local function find_refusal(call, request, checked, room, is_judged)
  local refusal = room <= 0 and STATUS.full or nil
  if is_judged and not (refusal or checked.unlimited) then
    refusal = call:ask("refusal", request)
  end
  if refusal and request.header.heeds_marker and not checked.unmarked then
    local is_free = marker.take(call, request.id, "", "0") or outlasts_marker(call, request, "0")
    return is_free and refusal or STATUS.duplicate
  end
  return refusal
end

--- Settles all about a request but its marker. One that gets no status here may become a job.
---@param call jobq.script.Call
---@param request jobq.script.Request
---@param checked jobq.script.Checked
---@param room number
---@param is_judged any whether a feature has to hear of each job
local function judge(call, request, checked, room, is_judged)
  local held_back = is_judged and call:ask("held_back", request)
  if held_back then
    request.status = held_back
    return
  end
  local other_id = is_judged and call:ask("other_id", request)
  if other_id then
    requests.rename(call, request, other_id)
  end
  local status, has_begun = nil, nil
  if checked.any_live or request.is_repeated or other_id then
    status, has_begun = copies.meet(call, request)
  end
  status = status or find_refusal(call, request, checked, room, is_judged)
  if status then
    request.status = status
  elseif has_begun then
    request.is_followup = true
  end
end

---@param call jobq.script.Call
---@param batch jobq.script.Request[]
---@param first integer
---@param last integer
local function take_markers(call, batch, first, last)
  local value = marker.SIGN .. call.stamp
  for i = first, last do
    local request = batch[i]
    local life = request.header.heeds_marker and not request.status and request.header.marker_life
    if life and not (marker.take(call, request.id, value, life) or outlasts_marker(call, request, life)) then
      request.status = STATUS.duplicate
    end
  end
end

--- Writes a follow-up, which is then in its place.
---@param call jobq.script.Call
---@param request jobq.script.Request
local function create_followup(call, request)
  request.key = call.keys.followup .. request.id
  redis.call("UNLINK", request.key)
  requests.write(call, request)
  move.copies(call, { request }, { from = "new", to = "followup" })
  request.status = STATUS.queued
end

--- Writes the hashes of the requests that have no status. A job that is no follow-up then moves with its batch.
---@param call jobq.script.Call
---@param batch jobq.script.Request[]
---@param first integer
---@param last integer
---@param is_judged any whether a feature has to hear of each job
---@return integer created of those jobs
---@return integer followups
local function create(call, batch, first, last, is_judged)
  local created, followup_count = 0, 0
  for i = first, last do
    local request = batch[i]
    if not (request.status or request.is_followup) then
      requests.write(call, request)
      created = created + 1
      if is_judged then
        call:notify("created", request)
      end
    elseif not request.status then
      create_followup(call, request)
      followup_count = followup_count + 1
    end
  end
  return created, followup_count
end

--- Makes the jobs wait that were created for some of a batch's requests, which are those with no status.
---@param call jobq.script.Call
---@param batch jobq.script.Request[]
---@param first integer
---@param last integer
---@param place? jobq.script.Place
local function place_some(call, batch, first, last, place)
  local created = {}
  for i = first, last do
    if not batch[i].status then
      created[#created + 1] = batch[i]
    end
  end
  move.to_waiting(call, created, "new", place)
end

--- Gathers what has become of a batch's requests, and counts its duplicates.
---@param call jobq.script.Call
---@param batch jobq.script.Request[]
---@return table<integer, string>? statuses
---@return table<integer, string>? other_ids
local function sum_up(call, batch)
  local statuses, other_ids, duplicates = nil, nil, 0
  for i, request in ipairs(batch) do
    if request.status then
      statuses = statuses or {}
      statuses[i] = request.status
      duplicates = duplicates + (request.status == STATUS.duplicate and 1 or 0)
    end
    if request.is_renamed then
      other_ids = other_ids or {}
      other_ids[i] = request.id
    end
  end
  if duplicates > 0 then
    totals.add(call, "duplicates", duplicates)
  end
  return statuses, other_ids
end

--- Takes a batch in stretches of requests that do not depend on each other. Each step is taken for a whole stretch,
--- because Redis runs many commands of one kind faster than a mix.
---@param call jobq.script.Call
---@param batch jobq.script.Request[] at most a thousand
---@param checked jobq.script.Checked from enqueue.check
---@return table<integer, string>? statuses by position; a request that has none was queued
---@return table<integer, string>? other_ids by position, of the requests to which a feature gave one
function enqueue.batch(call, batch, checked)
  local limit, count, hooks = call.settings.max_waiting, #batch, call.hooks
  local room = limit and not checked.unlimited and find_room(call, limit) or count
  local is_judged = hooks.judges and call:ask("judges", batch)
  local each_depends = room < count or is_judged
  local first, unplaced, all_created = 1, 1, 0
  while first <= count do
    local last, is_repeated = first, batch[first].is_repeated
    while last < count and not (each_depends or batch[last + 1].is_repeated) do
      last = last + 1
    end
    if is_repeated then -- The copy that this request meets has to be in its place.
      place_some(call, batch, unplaced, first - 1, checked.place)
      unplaced = first
    end
    if each_depends or checked.any_live or is_repeated then
      for i = first, last do
        judge(call, batch[i], checked, room, is_judged)
      end
    end
    if not checked.unmarked then
      take_markers(call, batch, first, last)
    end
    local created, followup_count = create(call, batch, first, last, is_judged)
    room = room - created - followup_count
    all_created = all_created + created
    first = last + 1
  end
  if checked.are_plain and all_created == count and unplaced == 1 then
    local ids = count > 1 and { unpack(batch) } or { false } ---@type any[] this gives it its size at once
    for i = 1, count do
      ids[i] = batch[i].id
    end
    move.jobs(call, { from = "new", to = "ready", ids = ids })
  else
    place_some(call, batch, unplaced, count, checked.place)
  end
  if all_created < count or is_judged then
    return sum_up(call, batch)
  end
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
