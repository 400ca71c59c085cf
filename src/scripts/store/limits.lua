-- What a queue's pause, throttle, `concurrency` and `rate` allow now.
local meta = require("store.meta")
local numbers = require("store.numbers")
local rate = require("store.rate")
local running = require("store.running")

local limits = {}

---@param call jobq.script.Call
---@return jobq.script.Rate
local function queue_rate(call)
  return { key = call.keys.rate, n = call:share(call.settings.rate), per = call.settings.per }
end

--- Returns how many of the jobs wanted may be fetched now.
---@param call jobq.script.Call
---@param want number
---@return number
function limits.room(call, want)
  local settings = call.settings
  if settings.paused or settings.throttled and settings.throttled > call.now then
    return 0
  end
  if settings.concurrency then
    want = math.max(math.min(want, call:share(settings.concurrency) - running.count(call)), 0)
  end
  if settings.rate then
    local wanted = want
    want = rate.room(call, queue_rate(call), wanted)
    if want == 0 and wanted > 0 and rate.drop_if_ahead(call, queue_rate(call)) then
      limits.throttle(call, settings.per)
    end
  end
  return want
end

--- Returns the microseconds until a job may be fetched, or math.huge if that depends on somebody else.
---@param call jobq.script.Call
---@return number
function limits.wait(call)
  if limits.room(call, 1) == 1 then
    return 0
  end
  local opens_at = math.max(call.settings.throttled or 0, call.settings.rate and rate.opens_at(queue_rate(call)) or 0)
  if opens_at > call.now and not call.settings.paused then
    return opens_at - call.now
  end
  return math.huge
end

--- Counts the jobs of a fetch against the queue's rate, and those of the features.
---@param call jobq.script.Call
---@param count number
---@param needed number milliseconds that the worker needs to start a job
---@return string? start_by nil if no rate applies
function limits.spend_rates(call, count, needed)
  if not (call.settings.rate or call.hooks.spending) then
    return nil
  end
  local list = {}
  if call.settings.rate then
    list[1] = { limit = queue_rate(call), count = count }
  end
  call:notify("spending", list)
  if list[1] then
    local start_by = rate.spend(call, list, needed)
    call:notify("spent", list)
    return start_by
  end
end

--- Takes jobs that were handed back unstarted out of the rates.
---@param call jobq.script.Call
---@param ids string[]
---@param start_by string
function limits.refund_rates(call, ids, start_by)
  rate.refund(call.keys.rate, #ids, start_by)
  call:notify("refund", ids, start_by)
end

--- Lets this partition start nothing for a time. A feature may narrow that down to the jobs like the one that asks.
---@param call jobq.script.Call
---@param milliseconds number
---@param job? jobq.script.Job
function limits.throttle(call, milliseconds, job)
  local time = call.now + milliseconds * 1000
  if job and call:ask("throttle", job, time) then
    return
  end
  if time > (call.settings.throttled or 0) then
    meta.change_settings(call, ("throttled=%d throttle=%d"):format(time, milliseconds))
  end
end

--- Lets a throttle end within its own length from now.
---@param call jobq.script.Call
function limits.shorten_throttle(call)
  local latest = call.settings.throttle and call.now + call.settings.throttle * 1000
  if latest and (call.settings.throttled or 0) > latest then
    meta.change_settings(call, "throttled=" .. numbers.digits(latest))
  end
end

return limits
