-- Stores jobs of `jobq import`. Each leaves a note for a day, so that a second import does not add it again even if it
-- has run since.
--
-- ARGV: schema, token, the receipt's life, "again" to ignore those notes or "once". Then a MessagePack array for each
-- job: {ending, fields}, its result or false, its id, its header, and its fields and values. Returns a letter for each.
local clock = require("lib.clock")
local enqueue_job = require("lib.enqueue_job")
local jobs = require("lib.jobs")
local marker = require("lib.marker")
local partition = require("lib.partition")
local protocol = require("jobq.protocol.letters")
local script = require("lib.script")
local keys, STATUS, IMPORT_STATUS = partition.keys, protocol.STATUS, protocol.IMPORT_STATUS

local NOTE_LIFE = "86400000"
local NUMBERS = { "failures", "run_at", "expires", "deadline", "ended" }

---@param packed string
---@return jobq.script.Request|{ending?: string, result?: string}
local function to_request(packed)
  local items = cmsgpack.unpack(packed)
  local template, values, fields = { items[4] }, {}, items[1].fields
  for i = 5, #items, 2 do
    template[#template + 1], values[#values + 1] = items[i], items[i + 1]
  end
  for _, name in ipairs(NUMBERS) do
    fields[name] = fields[name] and tonumber(fields[name])
  end
  local request = enqueue_job.request(items[3], template, values, 1) --[[@as table]]
  request.restored, request.ending, request.result = fields, items[1].ending, items[2] or nil
  return request
end

--- The marker has to carry the job's first enqueue time, and lives for what is left of its time.
---@param job jobq.script.Request
local function backdate_marker(job)
  local dedup = job.header.dedup
  local left = dedup > 0 and math.max(dedup - math.floor((clock.now - job.at) / 1000), 0) or dedup
  local had_marker = redis.call("EXISTS", keys.marker .. job.id) == 1
  marker.release({ id = job.id, stamp = clock.stamp }, "any")
  if had_marker then
    marker.take(job.id, job.at, math.min(left, dedup))
  end
end

---@param request jobq.script.Request
---@return string status
local function add_live(request)
  local live = jobs.live(request.id)
  if live and enqueue_job.is_alike(live, request) and not (live.broken or live.elsewhere) then
    return STATUS.duplicate -- An import neither replaces a copy nor follows up a running one.
  end
  local parked = not live and request.restored.rank and require("lib.groups.parked")
  if parked then -- It had run, so in an ordered group the others wait for it.
    parked.keep_head(request)
  end
  local status = enqueue_job.batch({ request }, { any_live = live ~= nil or partition.present.cancelling })[1]
  if parked and status ~= STATUS.queued then
    parked.release_head(request.id)
  end
  if status == STATUS.queued and request.at then
    backdate_marker(request)
  end
  return status
end

---@param request jobq.script.Request|{ending: string, result?: string}
---@return string status
local function add_ended(request)
  local is_dead, ended = request.ending == "dead", math.min(request.restored.ended or clock.unique(), clock.now + 1000)
  if redis.call("EXISTS", (is_dead and keys.dead_job or keys.finished) .. request.id) == 1 then
    return STATUS.duplicate
  elseif
    is_dead and not require("lib.dead").has_room(ended)
    or not is_dead and ended + request.header.keep * 1000 <= clock.now
  then
    return IMPORT_STATUS.outdated
  end
  request.key, request.restored.ended = keys.absent, ended -- Ending it moves it to its own key.
  request.group = nil -- A record has no place in its group, and must not release a live copy's.
  enqueue_job.create(request)
  require("lib.finish").imported(request, request.ending, request.result)
  return STATUS.queued
end

local receipt, requests, statuses = keys.receipt .. ARGV[2], {}, {}

partition.open({ must_exist = true })
script.refuse_if_frozen(receipt)
for i = 5, #ARGV do
  requests[i - 4] = to_request(ARGV[i])
end
enqueue_job.check(requests)
require("lib.key_types")()
local reply = script.take_receipt(receipt, ARGV[3])
if reply then
  return reply
end

for i, request in ipairs(requests) do
  local note = keys.imported .. redis.sha1hex((request.restored.at or "") .. " " .. request.id):sub(1, 24)
  if ARGV[4] ~= "again" and redis.call("EXISTS", note) == 1 then
    statuses[i] = IMPORT_STATUS.repeated
  else
    statuses[i] = (request.ending and add_ended or add_live)(request)
  end
  if statuses[i] == STATUS.queued or statuses[i] == STATUS.duplicate then
    redis.call("SET", note, "1", "PX", NOTE_LIFE)
  end
end
script.close()
redis.call("SET", receipt, table.concat(statuses), "KEEPTTL")
return table.concat(statuses)
