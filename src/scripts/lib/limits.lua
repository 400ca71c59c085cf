-- What a queue's pause, throttle, `concurrency` and `rate` allow now.
local clock = require("lib.clock")
local partition = require("lib.partition")
local keys, settings = partition.keys, partition.settings

local limits = {}

---@return jobq.script.Rate
local function queue_rate()
  return { key = keys.rate, n = partition.share(settings.rate), per = settings.per }
end

--- Returns how many of the jobs wanted may be fetched now.
---@param want number
---@return number
function limits.room(want)
  if settings.paused or partition.throttled_until > clock.now then
    return 0
  elseif settings.concurrency then
    want = math.max(math.min(want, partition.share(settings.concurrency) - require("lib.running").count()), 0)
  end
  return settings.rate and require("lib.rate").room(queue_rate(), want) or want
end

--- Returns the microseconds until a job may be fetched, or math.huge if that depends on somebody else.
---@return number
function limits.wait()
  if limits.room(1) == 1 then
    return 0
  end
  local opens_at =
    math.max(partition.throttled_until, settings.rate and require("lib.rate").opens_at(queue_rate()) or 0)
  return opens_at > clock.now and not settings.paused and opens_at - clock.now or math.huge
end

--- Counts fetched jobs against the rates of the queue and of their groups.
---@param count number
---@param needed number milliseconds that the worker needs to start a job
---@return string? start_by nil if no rate applies
function limits.spend_rates(count, needed)
  local list = { settings.rate and { limit = queue_rate(), count = count } }
  if partition.group_keys then
    require("lib.groups.runs").add_spending(list)
  end
  local start_by = list[1] and require("lib.rate").spend(list, needed)
  for _, spending in ipairs(list) do
    if spending.group then
      require("lib.groups").change(spending.group).extras.rate_until = require("lib.rate").opens_at(spending.limit)
    end
  end
  return start_by
end

--- Takes jobs that were handed back unstarted out of the rates.
---@param ids string[]
---@param start_by string
function limits.refund_rates(ids, start_by)
  require("lib.rate").refund(keys.rate, #ids, start_by)
  if partition.group_keys then
    require("lib.groups.runs").refund_rates(ids, start_by)
  end
end

--- Lets a group, or else this partition, start nothing for a time.
---@param milliseconds number
---@param group? string
function limits.throttle(milliseconds, group)
  local time = clock.now + milliseconds * 1000
  if group then
    local extras = require("lib.groups").change(group).extras
    extras.throttled_until = math.max(extras.throttled_until or 0, time)
  elseif time > partition.throttled_until then
    partition.throttled_until = time
    redis.call("HSET", keys.meta, "throttled", clock.digits(time))
  end
end

return limits
