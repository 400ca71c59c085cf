-- What somebody on call should notice about a queue or a worker.
local inspect = require("jobq.queue.inspect")
local must = require("jobq.web.http").must
local parts = require("jobq.web.parts")
local text = require("jobq.web.text")

local health = {}

local OVERDUE_SECONDS = 5 -- a worker's upkeep runs at least once a second
local LEAST_BUSY = 0.005 -- the least that reads "1 %"

--- The live workers. That reads every queue, so a page does it once at most.
---@param visit jobq.Visit
---@return table[]
function health.workers(visit)
  visit.workers = visit.workers or must(visit.client:workers())
  return visit.workers
end

--- The jobs that a worker is known to be running, oldest first. One of an earlier release tells only of one.
---@param worker table
---@return table[]
function health.jobs(worker)
  return worker.jobs or { worker.job }
end

---@param worker table
---@return boolean
local function is_stuck(worker)
  local jobs, stuck = health.jobs(worker), 0
  for _, job in ipairs(jobs) do
    stuck = stuck + (job.stuck and 1 or 0)
  end
  return stuck > 0 and stuck == #jobs and (worker.running or stuck) >= (worker.concurrency or 1)
end

--- A worker on short jobs has none to show, so only one that reports its load can be called idle.
---@param worker table
function health.worker_badge(worker)
  if is_stuck(worker) then
    return parts.badge("stuck", "dead")
  elseif worker.job or (worker.running or 0) > 0 or (worker.busy or 0) >= LEAST_BUSY then
    return parts.badge("working", "running")
  end
  return parts.badge(worker.busy and "idle" or "live")
end

---@param visit jobq.Visit
---@param name string
---@return boolean
local function are_all_stuck(visit, name)
  local found = false
  for _, worker in ipairs(health.workers(visit)) do
    for _, served in ipairs(worker.queues) do
      if served == name and not is_stuck(worker) then
        return false
      end
      found = found or served == name
    end
  end
  return found
end

---@param next_at? number
---@param now number
---@return boolean
function health.is_overdue(next_at, now)
  return next_at ~= nil and now - next_at > OVERDUE_SECONDS
end

--- Why a queue cannot progress: badges, and the same in sentences.
---@param visit jobq.Visit
---@param name string
---@param stats table
---@param clock jobq.Clock
---@return any[] badges
---@return string sentences
function health.warnings(visit, name, stats, clock)
  local badges, sentences = {}, {}
  local function warn(label, tone, sentence)
    badges[#badges + 1], sentences[#sentences + 1] = parts.badge(label, tone), sentence
  end
  if stats.paused then
    warn("paused", "delayed", "No job starts until the queue is resumed.")
  end
  local is_stalled = stats.waiting > 0 and stats.running == 0 -- A stuck handler's job has timed out.
  if stats.workers == 0 and stats.waiting + stats.running > 0 then
    warn("no worker", "dead", "No worker serves this queue.")
  elseif is_stalled and are_all_stuck(visit, name) then
    warn("all stuck", "dead", "Every worker of this queue is stuck in a job past its timeout.")
  end
  local unhandled = stats.delayed > 0 and must(inspect.unhandled(visit.client:queue(name)))[1]
  if unhandled then
    warn("no handler", "dead", ("No worker has a handler for the job name %s."):format(text.clip(unhandled.name, 80)))
  end
  if health.is_overdue(clock.next_tick, clock.now) then
    local late = text.duration(clock.now - clock.next_tick)
    warn("overdue", "dead", ("A schedule is %s overdue: only a worker enqueues its jobs."):format(late))
  end
  return badges, table.concat(sentences, " ")
end

return health
