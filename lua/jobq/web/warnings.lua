-- The badges and sentences that show a queue's or a worker's health.
local health = require("jobq.inspect.health")
local must = require("jobq.web.http").must
local parts = require("jobq.web.parts")
local text = require("jobq.util.text")

local warnings = {}

local LEAST_BUSY = 0.005 -- the least that reads "1 %"

--- The live workers of some queues, or else of all. A page reads them once.
---@param visit jobq.Visit
---@param names? string[]
---@return table[]
function warnings.workers(visit, names)
  visit.workers = must(health.workers_of(visit.client, names))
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
  local stuck, all = 0, 0
  if stats.workers > 0 then
    stuck, all = health.count_stuck(visit.workers or warnings.workers(visit, { name }), name)
  end
  if health.lacks_worker(stats) then
    warn("no worker", "dead", "No worker serves this queue.")
  elseif stuck > 0 and stuck == all then
    warn("all stuck", "dead", "Every worker of this queue is stuck in a job past its timeout.")
  elseif stuck > 0 then
    warn(stuck .. " stuck", "dead", ("%d of its %d workers are stuck in a job past its timeout."):format(stuck, all))
  end
  for _, kind in ipairs({ { "paused", stats.paused_groups }, { "held up", stats.held_groups } }) do
    if (kind[2] or 0) > 0 then
      local label = text.counted(kind[2], "group") .. " " .. kind[1]
      local query = { queue = name, view = "groups", only = kind[1]:match("%l+") }
      badges[#badges + 1] = parts.link(query, parts.badge(label, "delayed"))
    end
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
