-- What an enqueue does with one job; docs/guarantees.md has the same table. The statuses are
-- q queued, d duplicate, r replaced, c conflict, f queue full, and w for a key of the wrong type.
local header = require("lib.header")
local jobs = require("lib.jobs")
local line = require("lib.line")
local marker = require("lib.marker")
local q = require("lib.queue")
local keys = q.keys

local UNPACK_STEP = 4000 -- Lua's stack holds about twice that

---@class jobq.script.Request
---@field id string
---@field text string the header
---@field words string[] holds the arguments' fields and values
---@field first integer
---@field last integer

---@param key string
---@param request jobq.script.Request
local function write_arguments(key, request)
  for first = request.first, request.last, UNPACK_STEP do
    redis.call("HSET", key, unpack(request.words, first, math.min(first + UNPACK_STEP - 1, request.last)))
  end
end

---@param h jobq.script.Header
---@param since number when the first of the debounced requests came
---@return number?
local function start_time(h, since)
  if h.debounce then
    return math.min(q.now + h.debounce * 1000, since + (h.debounce_max or math.huge) * 1000)
  end
  local run_at = h.at and h.at * 1000 or h.delay and q.now + h.delay * 1000
  return run_at and run_at > q.now and run_at + (q.moment() - q.now - 1) or nil
end

--- Returns whether the copy has failed, and the new arguments are those that it failed with.
---@param copy jobq.script.Job
---@param request jobq.script.Request
---@param h jobq.script.Header
---@return boolean
local function overwrite(copy, request, h)
  local same = copy.failures > 0 and jobs.comparer(copy)
  redis.call("HSET", copy.key, "jobq:job", request.text, "jobq:at", copy.stamp or q.digits(q.now))
  for _, field in ipairs(redis.call("HKEYS", copy.key)) do
    if jobs.is_argument(field) then
      redis.call("HDEL", copy.key, field)
    end
  end
  write_arguments(copy.key, request)
  copy.header, copy.raw = h, false
  return same and same(copy)
end

---@param copy jobq.script.Job
---@param request jobq.script.Request
---@param h jobq.script.Header
local function replace(copy, request, h)
  local parked, foreign = copy.key == keys.followup .. copy.id, copy.raw or copy.header.tags == header.FOREIGN
  local since = h.debounce and (tonumber(redis.call("HGET", copy.key, "jobq:since") or copy.stamp) or q.now)
  local start = since and start_time(h, since)
  -- A job that is past debounce_max keeps its place, or more requests would keep it at the back of the line.
  local moves = foreign or start and math.max(start, copy.run_at or 0) > q.now
  if moves and not parked then
    line.remove(copy)
  end
  local fields = { expires = h.expires and q.now + h.expires * 1000 or false, run_at = moves and start or nil }
  if overwrite(copy, request, h) then -- or a stream of equal requests would keep a poison job alive
    fields.run_at = fields.run_at and math.max(fields.run_at, copy.run_at or 0)
  else
    fields.failures, fields.error, fields.traceback = false, false, false
  end
  jobs.set(copy, fields)

  if parked then
    line.add_followup(copy)
  elseif moves then
    if copy.key ~= keys.details .. copy.id then
      jobs.make_live(copy)
    end
    line.add(copy)
  else
    line.update(copy)
  end
end

---@param request jobq.script.Request
---@param h jobq.script.Header
---@param parked boolean
local function create(request, h, parked)
  local id, stamp = request.id, q.digits(q.now)
  local job =
    { id = id, key = (parked and keys.followup or keys.details) .. id, header = h, stamp = stamp, failures = 0 }
  if parked then
    redis.call("UNLINK", job.key)
  end
  redis.call("HSET", job.key, "jobq:at", stamp, "jobq:job", request.text)
  write_arguments(job.key, request)
  jobs.set(job, {
    run_at = start_time(h, q.now),
    expires = h.expires and q.now + h.expires * 1000,
    queue = q.plain and q.name or nil,
  })
  if parked then
    line.add_followup(job)
  else
    line.add(job)
  end
end

---@return boolean
local function is_full()
  local limit = q.settings.max_waiting
  if not limit then
    return false
  end
  local waiting, delayed = line.count()
  return waiting + delayed >= q.share(limit)
end

---@param request jobq.script.Request
---@return string status
local function admit(request)
  local id, h = request.id, header.parse(request.text)
  local job, running = jobs.live(id), redis.call("HEXISTS", keys.running, id) == 1
  local followup = (job or running) and jobs.followup(id) or nil
  if job and job.broken or followup and followup.broken then
    return "w"
  end
  if running and redis.call("SISMEMBER", keys.cancelling, id) == 1 then
    job = nil
  end
  if job and (job.elsewhere or job.header.name ~= h.name) or followup and followup.header.name ~= h.name then
    return "c"
  end

  local replaces = h.replace or h.debounce
  local waiting = followup or not running and job
  if waiting and replaces then
    replace(waiting, request, h)
    return "r"
  elseif waiting or job and (h.until_finished or job.header.until_finished) then
    return "d"
  elseif is_full() then
    return not replaces and redis.call("EXISTS", keys.marker .. id) == 1 and "d" or "f"
  elseif not replaces and not marker.take(id, q.digits(q.now), h.dedup) then
    return "d"
  end
  create(request, h, running)
  return "q"
end

return admit
