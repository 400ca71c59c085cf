-- The badges and sentences that show a queue's or a worker's health.
local health = require("jobq.inspect.health")
local must = require("jobq.web.http").must
local parts = require("jobq.web.parts")
local text = require("jobq.util.text")

local warnings = {}

local LEAST_BUSY = 0.005 -- the least that reads "1 %"

--- The live workers. That reads every queue, so a page does it once at most.
---@param visit jobq.Visit
---@return table[]
function warnings.workers(visit)
  visit.workers = visit.workers or must(visit.client:workers())
  return visit.workers
end

--- A worker on short jobs has none to show, so only one that reports its load can be called idle.
---@param worker table
function warnings.worker_badge(worker)
  if health.is_stuck(worker) then
    return parts.badge("stuck", "dead")
  elseif worker.job or worker.running > 0 or (worker.busy or 0) >= LEAST_BUSY then
    return parts.badge("working", "running")
  end
  return parts.badge(worker.busy and "idle" or "live")
end

--- Why a queue cannot progress: badges, and the same in sentences.
---@param visit jobq.Visit
---@param name string
---@param stats table
---@param clock jobq.Clock
---@return any[] badges
---@return string sentences
function warnings.of_queue(visit, name, stats, clock)
  local badges, sentences = {}, {}
  local function warn(label, tone, sentence)
    badges[#badges + 1] = parts.badge(label, tone)
    sentences[#sentences + 1] = sentence
  end
  if stats.paused then
    warn("paused", "delayed", "No job starts until the queue is resumed.")
  end
  if stats.throttled_until then
    local left = text.duration(math.max(stats.throttled_until - clock.now, 0))
    warn("throttled", "delayed", ("A handler has throttled the queue for %s more. Resume ends that."):format(left))
  end
  local is_stalled = stats.waiting > 0 and stats.running == 0 -- A stuck handler's job has timed out.
  if health.lacks_worker(stats) then
    warn("no worker", "dead", "No worker serves this queue.")
  elseif is_stalled and health.are_all_stuck(warnings.workers(visit), name) then
    warn("all stuck", "dead", "Every worker of this queue is stuck in a job past its timeout.")
  end
  local unhandled = stats.delayed > 0 and must(health.unhandled(visit.client:queue(name)))[1]
  if unhandled then
    warn("no handler", "dead", ("No worker has a handler for the job name %s."):format(text.clip(unhandled.name, 80)))
  end
  if health.is_overdue(clock.next_tick, clock.now) then
    local late = text.duration(clock.now - clock.next_tick)
    warn("overdue", "dead", ("A schedule is %s overdue: only a worker enqueues its jobs."):format(late))
  end
  return badges, table.concat(sentences, " ")
end

return warnings
