-- Enqueues the jobs of schedules.
local enqueue = require("transitions.enqueue")
local jobs = require("store.jobs")
local letters = require("jobq.protocol.letters")
local numbers = require("store.numbers")
local requests = require("transitions.requests")
local totals = require("store.totals")
local zones = require("features.schedules.zones")

local ticks = {}

-- Every other field of a schedule's hash goes into its jobs.
local OWN_FIELDS = { ["jobq:job"] = true, ["jobq:timing"] = true, ["jobq:given"] = true, ["jobq:previous"] = true }

---@class jobq.script.Schedule
---@field name string
---@field timing string
---@field previous? string the id of its last job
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
      header = own["jobq:job"],
      words = words,
    }
  end
end

--- Enqueues a schedule's job for a time. With `unique_until = "finished"` it is a duplicate while the last one is live.
---@param call jobq.script.Call
---@param schedule jobq.script.Schedule
---@param time number
---@return string id
---@return string status
function ticks.enqueue(call, schedule, time)
  local id = "schedule:" .. schedule.name .. ":" .. numbers.digits(time / 1000)
  local request = requests.new(call, id, schedule.header, schedule.words)
  local previous = request.header.unique_until and schedule.previous
  if previous and jobs.live(call, previous) then
    totals.add(call, "duplicates", 1)
    return previous, letters.STATUS.duplicate
  end
  local status = enqueue.one(call, request)
  if status == letters.STATUS.queued then
    redis.call("HSET", call.keys.schedule .. schedule.name, "jobq:previous", id)
  end
  return id, status
end

--- Fires the schedules whose tick has come, and sets their next one.
---@param call jobq.script.Call
---@param names string[]
function ticks.fire(call, names)
  local key = call.keys.ticks
  for _, name in ipairs(names) do
    local schedule = ticks.read(call, name)
    local following = schedule and zones.next_tick(call, schedule.timing)
    if schedule and following then
      local tick = redis.call("ZSCORE", key, name) + 0
      redis.call("ZADD", key, numbers.digits(following), name)
      ticks.enqueue(call, schedule, tick)
    else
      redis.call("ZREM", key, name)
    end
  end
end

return ticks
