-- Stores a job of `jobq import`, with what has happened to it so far.
local copies = require("transitions.copies")
local dead = require("store.dead")
local enqueue = require("transitions.enqueue")
local jobs = require("store.jobs")
local letters = require("jobq.protocol.letters")
local marker = require("store.marker")
local move = require("transitions.move")
local numbers = require("store.numbers")
local requests = require("transitions.requests")

local import = {}

local STATUS = letters.STATUS

---@class jobq.script.Imported: jobq.script.Request
---@field restored table
---@field ending? jobq.script.State its state, if it is no longer live
---@field result? string

--- The marker has to carry the job's first enqueue time, and lives for what is left of its time.
---@param call jobq.script.Call
---@param job jobq.script.Imported
local function backdate_marker(call, job)
  local dedup, at = job.header.dedup, job.restored.at
  local left = dedup > 0 and math.max(dedup - math.floor((call.now - at) / 1000), 0) or dedup
  if redis.pcall("GET", call.keys.marker .. job.id) == marker.value(call.stamp) then
    marker.remove(call, job.id)
    marker.take(call, job.id, marker.value(at), numbers.digits(math.min(left, dedup)))
  end
end

---@param call jobq.script.Call
---@param request jobq.script.Imported
---@return string status
local function add_live(call, request)
  local live, followup = copies.find(call, request.id)
  -- An import replaces no copy. It follows one only if that is an earlier one, and has begun its steps.
  local may_follow = live and not (followup or request.restored.memory) and call:ask("has_begun", live)
  local is_later = live and (tonumber(request.restored.at) or 0) > (tonumber(live.stamp) or math.huge)
  if live and not live.broken and copies.is_alike(call, live, request) and not (may_follow and is_later) then
    return STATUS.duplicate
  end
  request.has_run = request.restored.rank ~= nil
  if request.restored.run_at and (request.restored.reason or not request.header.at) then
    request.restored.timed = call.now
  end
  local status = enqueue.one(call, request)
  if status == STATUS.queued and request.restored.at then
    backdate_marker(call, request)
  end
  return status
end

---@param call jobq.script.Call
---@param request jobq.script.Imported
---@return string status
local function add_ended(call, request)
  local keys, is_dead = call.keys, request.ending == "dead"
  local ended = math.min(request.restored.ended or call:unique_time(), call.now + 1000)
  local other = jobs.read(call, request.id, (is_dead and keys.dead_job or keys.finished) .. request.id)
  if other then
    return is_dead and other.stamp ~= request.restored.at and letters.IMPORT_STATUS.displaced or STATUS.duplicate
  end
  local fits = ended + request.header.keep * 1000 > call.now
  if is_dead then
    fits = dead.has_room(call, ended)
  end
  if not fits then
    return letters.IMPORT_STATUS.outdated
  end
  request.key = keys.absent -- Ending it moves it to its own key.
  request.restored.ended = ended
  requests.write(call, request)
  if is_dead and request.header.marker_life == marker.ENDLESS then
    marker.take(call, request.id, marker.value(request.stamp), marker.ENDLESS)
  end
  move.copies(call, { request }, { from = "new", to = request.ending, results = { request.result } })
  return STATUS.queued
end

---@param call jobq.script.Call
---@param request jobq.script.Imported
---@return string status
function import.job(call, request)
  local status = call:ask("import_refusal", request) or (request.ending and add_ended or add_live)(call, request)
  if status == STATUS.queued then
    call:notify("imported", request, not request.ending)
  end
  return status
end

return import
