-- Every queue's figures in Prometheus's text format. docs/monitoring.md lists them.
local clock = require("jobq.inspect.clock")
local core = require("jobq.core")
local inspect = require("jobq.inspect.stats")
local json = require("jobq.util.json")
local read_limiters = require("jobq.inspect.limiters")

local UP = "# HELP jobq_up 1 if Redis could be read.\n# TYPE jobq_up gauge\njobq_up %d\n"

--- `DOWN` is what there is to say when `render` has failed.
local metrics = { DOWN = UP:format(0) }

local TOTALS = {
  queued = "Jobs accepted.",
  duplicates = "Enqueues refused as duplicates.",
  done = "Jobs that succeeded.",
  retried = "Retries, after a failed run or of a dead job.",
  died = "Jobs that became dead.",
  expired = "Jobs dropped because no worker fetched them in time.",
  cancelled = "Jobs cancelled or purged.",
  superseded = "Failed runs that gave way to a newer copy.",
  lost = "Jobs whose details were missing.",
  discarded = "Dead jobs removed by dead_ttl or max_dead, or because their id died again.",
}

--- Samples gathered by family, since the format wants each family in one piece.
---@class jobq.Exposition
---@field families string[][]
---@field by_name table<string, string[]>
local Exposition = {}
Exposition.__index = Exposition

--- The names of queues and limiters need no escaping in a label.
---@param subject string the name of one
---@param name string
---@param kind string
---@param help string
---@return fun(value: number, label?: string, suffix?: string) add
function Exposition:family(subject, name, kind, help)
  local lines, about = self.by_name[name], name:match("^limiter") or "queue"
  if not lines then
    lines = { ("# HELP jobq_%s %s\n# TYPE jobq_%s %s\n"):format(name, help, name, kind) }
    self.by_name[name] = lines
    self.families[#self.families + 1] = lines
  end
  return function(value, label, suffix)
    local digits = (value % 1 == 0 and "%.0f" or "%.6f"):format(value)
    lines[#lines + 1] = ('jobq_%s%s{%s="%s"%s} %s\n'):format(name, suffix or "", about, subject, label or "", digits)
  end
end

---@param add function
---@param timings table<string, number>
---@param prefix string
local function histogram(add, timings, prefix)
  local count = 0
  for _, bound in ipairs(core.buckets) do
    count = count + (timings[prefix .. bound] or 0)
    add(count, (',le="%s"'):format(bound), "_bucket")
  end
  add((timings[prefix .. "sum"] or 0) / 1e6, nil, "_sum")
  add(count, nil, "_count")
end

---@param queue string
---@param stats table
---@param timings table<string, number>
function Exposition:measure(queue, stats, timings)
  local depth = self:family(queue, "jobs", "gauge", "Jobs in each state.")
  for _, state in ipairs({ "waiting", "delayed", "blocked", "running", "dead" }) do
    depth(stats[state], (',state="%s"'):format(state))
  end
  self:family(queue, "oldest_age_seconds", "gauge", "How long the oldest waiting job has been ready.")(stats.oldest_age)
  self:family(queue, "workers", "gauge", "Workers that hold a lease on the queue.")(stats.workers)
  self:family(queue, "groups", "gauge", "Groups that have a job, an override or a pause.")(stats.groups)
  self:family(queue, "paused", "gauge", "1 while the queue is paused.")(stats.paused and 1 or 0)
  self:family(queue, "throttled", "gauge", "1 while a handler has throttled it.")(stats.throttled_until and 1 or 0)
  for _, total in ipairs(inspect.TOTALS) do
    self:family(queue, total .. "_total", "counter", TOTALS[total] or "A total of the queue.")(stats.totals[total])
  end
  histogram(self:family(queue, "wait_seconds", "histogram", "Time from being ready to starting."), timings, "wait:")
  histogram(self:family(queue, "run_seconds", "histogram", "Time in the handler."), timings, "run:")
end

--- Returns a job's name as a label's value. Each name has its own, which is printable UTF-8.
---@param name string
---@return string
local function to_label(name)
  local function spell(byte)
    return ("\\x%02x"):format(byte:byte())
  end
  local spelled = json.replace_invalid(name:gsub("\\x", "\\x5cx"):gsub("[%z\1-\31\127]", spell), spell)
  return (spelled:gsub('[\\"]', "\\%0"))
end

---@param queue string
---@param names jobq.NameFigures[]
function Exposition:measure_names(queue, names)
  for _, figures in ipairs(names) do
    local label = (',name="%s"'):format(to_label(figures.name))
    self:family(queue, "name_runs_total", "counter", "Runs, by job name.")(figures.runs, label)
    self:family(queue, "name_failures_total", "counter", "Runs that failed, by job name.")(figures.failures, label)
    self:family(queue, "name_run_seconds_total", "counter", "Time in the handler, by job name.")(figures.seconds, label)
  end
end

---@param totals jobq.LimiterTotals
function Exposition:measure_limiter(totals)
  local name = totals.limiter
  self:family(name, "limiter_held", "gauge", "The cost that is held, over all keys.")(totals.held)
  self:family(name, "limiter_waiting", "gauge", "Jobs that wait, and want this limiter.")(totals.waiting)
  self:family(name, "limiter_granted_total", "counter", "The cost that was granted.")(totals.granted)
  self:family(name, "limiter_waits_total", "counter", "How often it has made a job wait.")(totals.waits)
end

--- A worker that serves several queues counts in each.
---@param queue string
---@param workers table[]
function Exposition:measure_workers(queue, workers)
  local slots, busy, longest = 0, 0, 0
  for _, worker in ipairs(workers) do
    slots = slots + worker.concurrency
    busy = busy + (worker.busy and worker.busy * worker.concurrency or worker.running)
    for _, job in ipairs(worker.jobs) do
      longest = math.max(longest, job.queue == queue and job.age or 0)
    end
  end
  self:family(queue, "worker_slots", "gauge", "Handlers that the queue's workers can run at once.")(slots)
  self:family(queue, "worker_slots_busy", "gauge", "Of those, how many have lately been in use.")(busy)
  self:family(queue, "longest_run_seconds", "gauge", "How long the oldest running job has run.")(longest)
end

--- Adds all of a queue's figures, or none.
---@param queue any a jobq.Queue
---@param workers table[] its own
---@return string? message
---@return string? code
function Exposition:read_queue(queue, workers)
  local stats, timings, failure = inspect.measure(queue)
  if not stats then
    return tostring(timings), failure
  end
  local time, message, code = clock.read(queue)
  local names
  if time then
    names, message, code = inspect.by_name(queue)
  end
  if not (time and names) then
    return message, code
  end
  local overdue = math.max(time.now - (time.next_tick or math.huge), 0)
  local help = "How long the earliest tick of a schedule has been due."
  self:family(queue.name, "schedule_overdue_seconds", "gauge", help)(overdue)
  self:measure(queue.name, stats, timings --[[@as table]])
  self:measure_names(queue.name, names)
  self:measure_workers(queue.name, workers)
end

---@param client any a jobq.Client
---@return string? text
---@return string? message
---@return string? code
function metrics.render(client)
  local names, message, code = client:queues()
  local workers, by_queue = nil, {}
  if names then
    workers, message, code = client:workers()
  end
  if not workers then
    return nil, message, code
  end
  for _, worker in ipairs(workers) do
    for _, name in ipairs(worker.queues) do
      by_queue[name] = by_queue[name] or {}
      table.insert(by_queue[name], worker)
    end
  end
  local exposition = setmetatable({ families = {}, by_name = {} }, Exposition)
  for _, name in ipairs(names) do
    message, code = exposition:read_queue(client:queue(name), by_queue[name] or {})
    if code and code ~= "redis" then -- One damaged queue does not hide the others.
      return nil, message, code
    end
    exposition:family(name, "readable", "gauge", "1 if the queue's figures could be read.")(code and 0 or 1)
  end
  local limiters
  limiters, message, code = read_limiters(client, 1)
  if code and code ~= "redis" then
    return nil, message, code
  end
  for _, totals in ipairs(limiters and limiters.limiters or {}) do
    exposition:measure_limiter(totals)
  end
  local parts = {}
  for i, lines in ipairs(exposition.families) do
    parts[i] = table.concat(lines)
  end
  return UP:format(1) .. table.concat(parts)
end

return metrics
