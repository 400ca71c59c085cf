-- Enqueues the jobs of schedules whose tick has come.
local STATUS = require("jobq.protocol.letters").STATUS
local clock = require("lib.clock")
local jobs = require("lib.jobs")
local keys = require("lib.partition").keys

local schedules = {}

--- Enqueues a schedule's job. With `unique_until = "finished"` it is a duplicate while the one before it is live.
---@param name string
---@param request jobq.script.Request
---@return string id
---@return string status
local function enqueue_tick(name, request)
  local previous = request.header.until_finished and redis.call("HGET", keys.schedule .. name, "jobq:previous")
  if previous and jobs.live(previous) then
    require("lib.totals").add("duplicates")
    return previous, STATUS.duplicate
  end
  local status = require("lib.enqueue_job").batch({ request }, { any_live = true })[1]
  if status == STATUS.queued then
    redis.call("HSET", keys.schedule .. name, "jobq:previous", request.id)
  end
  return request.id, status
end

---@param name string
---@return string? timing nil if the schedule is damaged or gone
---@return fun(time: number): string, string enqueue adds its job for a time, and returns the id and the status
local function read(name)
  local stored, template, values, timing = redis.pcall("HGETALL", keys.schedule .. name), { false }, {}, nil
  for i = 1, #stored, 2 do
    local field, value = stored[i], stored[i + 1]
    if jobs.is_given(field) then
      template[#template + 1], values[#values + 1] = field, value
    end
    template[1] = field == "jobq:job" and value or template[1]
    timing = field == "jobq:timing" and value or timing
  end
  local function enqueue(time)
    local id, enqueue_job = "schedule:" .. name .. ":" .. clock.digits(time / 1000), require("lib.enqueue_job")
    return enqueue_tick(name, enqueue_job.request(id, template, values, 1))
  end
  return template[1] and timing or nil, enqueue
end

---@param name string
local function fire(name)
  local timing, enqueue = read(name)
  local following = timing and require("lib.zones").next_tick(timing)
  if not following then
    redis.call("ZREM", keys.ticks, name)
    return
  end
  local tick = redis.call("ZSCORE", keys.ticks, name) + 0
  redis.call("ZADD", keys.ticks, clock.digits(following), name)
  enqueue(tick)
end

---@param name string
---@return string? id
---@return string? status
function schedules.run_now(name)
  local timing, enqueue = read(name)
  if timing then
    return enqueue(clock.now)
  end
end

---@param names string[]
function schedules.fire(names)
  for _, name in ipairs(names) do
    fire(name)
  end
end

return schedules
