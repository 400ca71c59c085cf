-- Jobs that other programs add with SET NX, RPUSH and HSET.
--
-- Such a producer writes to jobDetails:ID whenever it likes, so a job is adopted when its id is first fetched: its
-- hash moves to a key of its own, and the marker becomes the job's. From then on it never waits in the list, and an
-- entry there is always a new push.
local clock = require("lib.clock")
local enqueue_job = require("lib.enqueue_job")
local followups = require("lib.followups")
local jobs = require("lib.jobs")
local marker = require("lib.marker")
local partition = require("lib.partition")
local running = require("lib.running")
local totals = require("lib.totals")
local waiting = require("lib.waiting")
local wakeup = require("lib.wakeup")
local keys = partition.keys

local foreign = {}

local PATIENCE, RECHECK = 1000000, 50000 -- How long an id waits for a late HSET, and how often it is looked at.
local ASIDE_STEP = 200

-- An entry of `aside` is one of these letters and an id.
local AWAITED, REFUSED = "a", "r"

---@param why string
---@param id string
local function set_aside(why, id)
  redis.call("ZADD", keys.aside, "NX", clock.digits(clock.now + PATIENCE), why .. id)
  wakeup.due_at(clock.now + RECHECK)
end

---@param id string
---@param pushed jobq.script.Job? the producer's hash
---@param key string
---@return jobq.script.Job
local function adopt(id, pushed, key)
  if pushed then
    jobs.move(pushed, key)
  end
  local bytes = 0
  for _, field in ipairs(redis.call("HKEYS", key)) do
    bytes = bytes + #field + redis.call("HSTRLEN", key, field)
  end
  local job = enqueue_job.request(id, { jobs.foreign_header(math.floor(bytes / 1024)) }, {}, 1)
  job.key = key
  enqueue_job.create(job)
  redis.call("HSET", keys.meta, "adopted", "1")
  redis.call("ZREM", keys.aside, AWAITED .. id, REFUSED .. id)
  marker.adopt(id, clock.stamp)
  return job
end

---@param id string
---@param pushed jobq.script.Job?
---@return false
local function refuse(id, pushed)
  if pushed and pushed.raw then
    redis.call("UNLINK", pushed.key)
  elseif not pushed then
    set_aside(REFUSED, id) -- A late HSET then gets removed.
  end
  totals.add("duplicates")
  return false
end

--- Looks at an id just taken from the list.
---@param id string
---@return boolean run
function foreign.examine(id)
  local native = redis.call("SREM", keys.native, id) == 1
  local pushed = jobs.read(id, keys.details .. id)
  local is_running = running.holder(id)
  if pushed and not pushed.raw then
    return not (pushed.elsewhere or is_running or waiting.is_unlisted(pushed)) or refuse(id, pushed)
  elseif native then
    return true -- Its details are gone or damaged, which the worker reports.
  end

  local adopted = redis.call("EXISTS", keys.adopted .. id) == 1
  is_running = is_running or adopted and partition.workflow_keys and assert(jobs.live(id)).memory
  if marker.is_owned(id) or adopted and (not is_running or redis.call("ZSCORE", keys.followups, id)) then
    return refuse(id, pushed)
  elseif not pushed and partition.foreign ~= "bare" then
    set_aside(AWAITED, id)
    return false
  elseif pushed and pushed.broken then
    return true
  elseif is_running then
    followups.add(adopt(id, pushed, keys.followup .. id))
    return false
  end
  waiting.update(adopt(id, pushed, keys.adopted .. id)) -- This notes its size for the fetch.
  return true
end

--- Looks again at the ids that were set aside.
function foreign.recheck()
  local aside = redis.call("ZRANGE", keys.aside, "0", ASIDE_STEP - 1, "WITHSCORES")
  for i = #aside - 1, 1, -2 do
    local id, late = aside[i]:sub(2), tonumber(aside[i + 1]) <= clock.now
    local pushed = jobs.read(id, keys.details .. id)
    local arrived, duplicate = pushed and pushed.raw, marker.is_owned(id)
    if arrived and duplicate then
      redis.call("UNLINK", keys.details .. id)
    elseif arrived and aside[i]:sub(1, 1) == AWAITED then
      require("lib.ready").relist(id)
    elseif late and aside[i]:sub(1, 1) == AWAITED and not jobs.live(id) then
      require("lib.finish").lost(1)
    end
    if arrived or late then
      redis.call("ZREM", keys.aside, aside[i])
    end
  end
  if redis.call("EXISTS", keys.aside) == 1 then
    wakeup.due_at(clock.now + RECHECK)
  end
end

--- Returns the positions of the ids whose details are under the key of an adopted job.
---@param packed_ids string
---@return table<integer, boolean>
function foreign.find_adopted(packed_ids)
  local adopted = {}
  for position, id in ipairs(cmsgpack.unpack(packed_ids)) do
    adopted[position] = redis.call("EXISTS", keys.adopted .. id) == 1
  end
  return adopted
end

return foreign
