-- Enqueues the jobs of schedules.
local commands = require("store.commands")
local declarations = require("features.schedules.declarations")
local enqueue = require("transitions.enqueue")
local jobs = require("store.jobs")
local letters = require("jobq.protocol.letters")
local numbers = require("store.numbers")
local requests = require("transitions.requests")
local running = require("store.running")
local totals = require("store.totals")
local waiting = require("store.waiting")
local wakeup = require("store.wakeup")
local zones = require("features.schedules.zones")

local ticks = {}

local STATUS = letters.STATUS
local UNTIMED = 0 -- A schedule with this tick gets its next one, and does not fire.

-- Every other field of a schedule's hash goes into its jobs.
local OWN_FIELDS = {
  ["jobq:job"] = true,
  ["jobq:timing"] = true,
  ["jobq:given"] = true,
  ["jobq:previous"] = true,
  ["jobq:declared"] = true,
  ["jobq:held"] = true,
}

---@class jobq.script.Schedule
---@field name string
---@field timing string
---@field previous? string the id of its last job
---@field is_declared boolean it belongs to an app, and ticks only while a live worker declares it
---@field held? string the tick that waits for such a worker. Its score in `ticks` is then when it is removed.
---@field header string
---@field words string[] the fields and values of its jobs

---@param call jobq.script.Call
---@param name string
---@return jobq.script.Schedule? schedule nil if it is damaged or gone
function ticks.read(call, name)
  local stored, own = redis.pcall("HGETALL", call.keys.schedule .. name), {}
  local words = {}
  for i = 1, #stored, 2 do
    if OWN_FIELDS[stored[i]] then
      own[stored[i]] = stored[i + 1]
    else
      words[#words + 1], words[#words + 2] = stored[i], stored[i + 1]
    end
  end
  if own["jobq:job"] and own["jobq:timing"] then
    return {
      name = name,
      timing = own["jobq:timing"],
      previous = own["jobq:previous"],
      is_declared = own["jobq:declared"] ~= nil,
      held = own["jobq:held"],
      header = own["jobq:job"],
      words = words,
    }
  end
end

--- Tells whether a schedule's last job is among those that count towards `max_waiting`.
---@param call jobq.script.Call
---@param schedule jobq.script.Schedule
---@return any
local function still_waits(call, schedule)
  local last = schedule.previous and jobs.live(call, schedule.previous)
  if not last or running.holder(call, last.id) then
    return false
  end
  return waiting.state_of(call, last) ~= "blocked" or call:ask("is_backlog", last)
end

--- Enqueues a schedule's job for a time. With `unique_until = "finished"` it is a duplicate while the last is live.
--- A `max_waiting` lets it in, unless the last one still waits: a full queue gains one job of a schedule at most.
---@param call jobq.script.Call
---@param schedule jobq.script.Schedule
---@param time number
---@return string id
---@return string status
function ticks.enqueue(call, schedule, time)
  local id = "schedule:" .. schedule.name .. ":" .. numbers.digits(time / 1000)
  local request = requests.new(call, id, schedule.header, schedule.words)
  local previous = schedule.previous
  local is_duplicate = request.header.unique_until and previous and jobs.live(call, previous)
  local status = not is_duplicate and enqueue.one(call, request, not still_waits(call, schedule))
  if not status or status == STATUS.full or status == STATUS.group_full then
    totals.add(call, "duplicates", 1)
    return previous or id, STATUS.duplicate
  end
  if status == STATUS.queued then
    redis.call("HSET", call.keys.schedule .. schedule.name, "jobq:previous", id)
  end
  return id, status
end

--- Makes a schedule's tick due again, if it has been waiting for a worker that declares it.
---@param call jobq.script.Call
---@param name string
function ticks.release(call, name)
  local key = call.keys.schedule .. name
  local held = tonumber(redis.pcall("HGET", key, "jobq:held"))
  if held then
    redis.call("HDEL", key, "jobq:held")
    redis.call("ZADD", call.keys.ticks, numbers.digits(held <= call.now and held or UNTIMED), name)
    wakeup.due_at(call, call.now)
  end
end

---@param call jobq.script.Call
---@param name string
local function fire(call, name)
  local key, hash = call.keys.ticks, call.keys.schedule .. name
  local schedule, tick = ticks.read(call, name), redis.call("ZSCORE", key, name) + 0
  local following = schedule and zones.next_tick(call, schedule.timing)
  if not (schedule and following) then
    redis.call("ZREM", key, name)
  elseif tick == UNTIMED then
    redis.call("HDEL", hash, "jobq:held")
    redis.call("ZADD", key, numbers.digits(following), name)
  elseif not schedule.is_declared or declarations.has(call, name) then
    redis.call("HDEL", hash, "jobq:held")
    redis.call("ZADD", key, numbers.digits(following), name)
    ticks.enqueue(call, schedule, tick)
  elseif schedule.held then
    redis.call("ZREM", key, name)
    redis.call("UNLINK", hash)
  else
    redis.call("HSET", hash, "jobq:held", numbers.digits(tick))
    redis.call("ZADD", key, numbers.digits(call.now + declarations.WEEK), name)
  end
end

--- Fires the schedules whose tick has come, and sets their next one.
---@param call jobq.script.Call
---@param names string[]
function ticks.fire(call, names)
  for _, name in ipairs(names) do
    fire(call, name)
  end
end

--- Has the ticks that are still to come worked out again.
---@param call jobq.script.Call
function ticks.retime_all(call)
  local words = {}
  for _, name in ipairs(redis.call("ZRANGEBYSCORE", call.keys.ticks, call.stamp, "+inf")) do
    words[#words + 1], words[#words + 2] = UNTIMED, name
  end
  commands.variadic("ZADD", call.keys.ticks, words)
end

return ticks
