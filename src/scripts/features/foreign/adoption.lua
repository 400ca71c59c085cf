-- Jobs that other programs add with SET NX, RPUSH and HSET.
--
-- Such a producer writes to jobDetails:ID whenever it likes, so a job is adopted when its id is first fetched: its
-- hash moves to a key of its own, and the marker becomes the job's. From then on it never waits in the list, and an
-- entry there is always a new push.
local followups = require("store.followups")
local header = require("store.header")
local jobs = require("store.jobs")
local list = require("store.ready.list")
local marker = require("store.marker")
local meta = require("store.meta")
local move = require("transitions.move")
local notes = require("store.notes")
local numbers = require("store.numbers")
local requests = require("transitions.requests")
local running = require("store.running")
local totals = require("store.totals")
local waiting = require("store.waiting")
local wakeup = require("store.wakeup")

local adoption = {}

local PATIENCE, RECHECK = 1000000, 50000 -- How long an id waits for a late HSET, and how often it is looked at.
local ASIDE_STEP = 200
local LARGE_KIB = 2 -- From here on a header gives the size, as in src/codec/format.h.

-- An entry of `aside` is one of these letters and an id.
local AWAITED, REFUSED = "a", "r"

--- Returns the header that a foreign job has in this queue.
---@param call jobq.script.Call
---@param kib? number
---@return string
function adoption.header(call, kib)
  local size = kib and kib >= LARGE_KIB and "z" .. kib or ""
  return header.untyped(call.partition.name, (call.settings.foreign_options or "") .. size)
end

--- Notes that a live job can be an adopted one from now on, whatever the settings become.
---@param call jobq.script.Call
function adoption.remember(call)
  if not call.settings.adopted then
    meta.change_settings(call, "adopted=1")
  end
end

---@param call jobq.script.Call
---@param why string
---@param id string
local function set_aside(call, why, id)
  redis.call("ZADD", call.keys.aside, "NX", numbers.digits(call.now + PATIENCE), why .. id)
  wakeup.due_at(call, call.now + RECHECK)
end

---@param call jobq.script.Call
---@param id string
---@param pushed jobq.script.Job? the producer's hash
---@param to "taken"|"followup"
---@return jobq.script.Job
local function adopt(call, id, pushed, to)
  local keys, bytes = call.keys, 0
  local key = (to == "followup" and keys.followup or keys.adopted) .. id
  if pushed then
    jobs.rename(pushed, key)
  end
  for _, field in ipairs(redis.call("HKEYS", key)) do
    bytes = bytes + #field + redis.call("HSTRLEN", key, field)
  end
  local job = requests.new(call, id, adoption.header(call, math.floor(bytes / 1024)), {})
  job.key = key
  requests.write(call, job)
  move.copies(call, { job }, { from = "new", to = to })
  adoption.remember(call)
  redis.call("ZREM", keys.aside, AWAITED .. id, REFUSED .. id)
  redis.call("SET", keys.marker .. id, marker.value(call.stamp), "XX", "KEEPTTL")
  return job
end

---@param call jobq.script.Call
---@param id string
---@param pushed jobq.script.Job?
local function refuse(call, id, pushed)
  if pushed and pushed.raw then
    redis.call("UNLINK", pushed.key)
  elseif not pushed then
    set_aside(call, REFUSED, id) -- A late HSET then gets removed.
  end
  totals.add(call, "duplicates", 1)
end

--- Looks at an id just taken from the list, and returns whether it is to run.
---@param call jobq.script.Call
---@param id string
---@return boolean
function adoption.examine(call, id)
  local keys = call.keys
  local is_native = redis.call("SREM", keys.native, id) == 1
  local pushed, is_running = jobs.read(call, id, keys.details .. id), running.holder(call, id)
  if pushed and not pushed.raw then
    local is_pushed_again = pushed.elsewhere or is_running or waiting.is_unlisted(call, pushed)
    if is_pushed_again then
      refuse(call, id, pushed)
    end
    return not is_pushed_again
  elseif is_native then
    return true -- Its details are gone or damaged, which the worker reports.
  end

  local adopted = jobs.read(call, id, keys.adopted .. id)
  local has_begun = is_running or adopted and call:ask("has_begun", adopted)
  if marker.is_owned(call, id) or adopted and (not has_begun or followups.time_of(call, id)) then
    refuse(call, id, pushed)
    return false
  elseif not pushed and call.settings.foreign ~= "bare" then
    set_aside(call, AWAITED, id)
    return false
  elseif pushed and pushed.broken then
    return true
  elseif has_begun then
    adopt(call, id, pushed, "followup")
    return false
  end
  notes.update(call, adopt(call, id, pushed, "taken")) -- The fetch needs its size and its deadline.
  return true
end

--- Looks again at one id that was set aside.
---@param call jobq.script.Call
---@param entry string
---@param is_late boolean
local function recheck(call, entry, is_late)
  local id, is_awaited = entry:sub(2), entry:sub(1, 1) == AWAITED
  local pushed = jobs.read(call, id, call.keys.details .. id)
  local has_arrived = pushed and pushed.raw
  if has_arrived and marker.is_owned(call, id) then
    redis.call("UNLINK", call.keys.details .. id)
  elseif has_arrived and is_awaited then
    list.push(call, { id }, "front") -- That is how its producer left it.
    wakeup.set(call, true)
  elseif is_late and is_awaited and not jobs.live(call, id) then
    totals.add(call, "lost", 1)
  end
  if has_arrived or is_late then
    redis.call("ZREM", call.keys.aside, entry)
  end
end

--- Looks again at the ids that were set aside.
---@param call jobq.script.Call
function adoption.recheck(call)
  local aside = redis.call("ZRANGE", call.keys.aside, "0", ASIDE_STEP - 1, "WITHSCORES")
  for i = #aside - 1, 1, -2 do
    local left = tonumber(aside[i + 1]) - call.now
    recheck(call, aside[i], left <= 0 or left > PATIENCE) -- With more left, the clock has gone back.
  end
  if aside[1] and redis.call("EXISTS", call.keys.aside) == 1 then
    wakeup.due_at(call, call.now + RECHECK)
  end
end

return adoption
