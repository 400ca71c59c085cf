-- Jobs that other programs add with SET NX, RPUSH and HSET.
--
-- Such a producer writes to jobDetails:ID whenever it likes, so a job is adopted when its id is first fetched: its
-- hash moves to a key of its own, and the marker becomes the job's. From then on it never waits in the list, and an
-- entry there is always a new push.
local header = require("lib.header")
local jobs = require("lib.jobs")
local line = require("lib.line")
local marker = require("lib.marker")
local q = require("lib.queue")
local keys = q.keys

local foreign = {}

local PATIENCE, RECHECK = 1000000, 50000 -- for an HSET that is still on its way
local ASIDE_STEP = 200

-- An entry of `aside` is one of these letters and an id.
local AWAITED, REFUSED = "a", "r"

---@param why string
---@param id string
local function set_aside(why, id)
  redis.call("ZADD", keys.aside, "NX", q.digits(q.now + PATIENCE), why .. id)
  q.due_at(q.now + RECHECK)
end

---@param id string
---@param pushed jobq.script.Job? the producer's hash
---@param key string
---@return jobq.script.Job
local function adopt(id, pushed, key)
  if pushed then
    jobs.move(pushed, key)
  end
  local stamp, bytes = q.digits(q.now), 0
  for _, field in ipairs(redis.call("HKEYS", key)) do
    bytes = bytes + #field + redis.call("HSTRLEN", key, field)
  end
  redis.call("HSET", key, "jobq:at", stamp, "jobq:job", header.foreign(q.name, math.floor(bytes / 1024)))
  redis.call("HSET", keys.meta, "adopted", "1")
  redis.call("ZREM", keys.aside, AWAITED .. id, REFUSED .. id)
  marker.adopt(id, stamp)
  q.count("queued")
  return jobs.read(id, key) --[[@as jobq.script.Job]]
end

---@param id string
---@param pushed jobq.script.Job?
---@return false
local function refuse(id, pushed)
  if pushed and pushed.raw then
    redis.call("UNLINK", pushed.key)
  elseif not pushed then
    set_aside(REFUSED, id) -- to sweep up a late HSET
  end
  q.count("duplicates")
  return false
end

--- Looks at an id just taken from the list.
---@param id string
---@return boolean run
function foreign.examine(id)
  local native = redis.call("SREM", keys.native, id) == 1
  local pushed = jobs.read(id, keys.details .. id)
  local running = redis.call("HEXISTS", keys.running, id) == 1
  if pushed and not pushed.raw then
    return not (pushed.elsewhere or running or line.is_unlisted(pushed)) or refuse(id, pushed)
  elseif native then
    return true -- its details are gone or damaged, which the worker reports
  end

  local adopted = redis.call("EXISTS", keys.adopted .. id) == 1
  if marker.is_owned(id) or adopted and (not running or redis.call("ZSCORE", keys.followups, id)) then
    return refuse(id, pushed)
  elseif not pushed and q.foreign ~= "bare" then
    set_aside(AWAITED, id)
    return false
  elseif pushed and pushed.broken then
    return true
  elseif running then
    line.add_followup(adopt(id, pushed, keys.followup .. id))
    return false
  end
  line.update(adopt(id, pushed, keys.adopted .. id)) -- for its size
  return true
end

--- Looks again at the ids that were set aside.
---@return number? due
function foreign.recheck()
  local aside = redis.call("ZRANGE", keys.aside, "0", ASIDE_STEP - 1, "WITHSCORES")
  for i = #aside - 1, 1, -2 do
    local id, late = aside[i]:sub(2), tonumber(aside[i + 1]) <= q.now
    local pushed = jobs.read(id, keys.details .. id)
    local arrived, duplicate = pushed and pushed.raw, marker.is_owned(id)
    if arrived and duplicate then
      redis.call("UNLINK", keys.details .. id)
    elseif arrived and aside[i]:sub(1, 1) == AWAITED then
      redis.call("LPUSH", keys.queue, id)
    elseif late and aside[i]:sub(1, 1) == AWAITED and not jobs.live(id) then
      q.count("lost")
    end
    if arrived or late then
      redis.call("ZREM", keys.aside, aside[i])
    end
  end
  return redis.call("EXISTS", keys.aside) == 1 and q.now + RECHECK or nil
end

return foreign
