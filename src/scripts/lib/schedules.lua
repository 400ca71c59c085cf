-- Enqueues the jobs of schedules whose tick has come.
local clock = require("lib.clock")
local jobs = require("lib.jobs")
local keys = require("lib.partition").keys

local schedules = {}

---@param name string
local function fire(name)
  local stored, template, values, timing = redis.pcall("HGETALL", keys.schedule .. name), { false }, {}, nil
  for i = 1, #stored, 2 do
    local field, value = stored[i], stored[i + 1]
    if jobs.is_argument(field) then
      template[#template + 1], values[#values + 1] = field, value
    end
    template[1] = field == "jobq:job" and value or template[1]
    timing = field == "jobq:timing" and value or timing
  end
  local following = template[1] and timing and require("lib.cron").next_tick(timing, clock.now)
  if not following then
    redis.call("ZREM", keys.ticks, name)
    return
  end
  local id = "schedule:" .. name .. ":" .. clock.digits(redis.call("ZSCORE", keys.ticks, name) / 1000)
  redis.call("ZADD", keys.ticks, clock.digits(following), name)
  local enqueue_job = require("lib.enqueue_job")
  enqueue_job.batch({ enqueue_job.request(id, template, values, 1) })
end

---@param names string[]
function schedules.fire(names)
  for _, name in ipairs(names) do
    fire(name)
  end
end

return schedules
