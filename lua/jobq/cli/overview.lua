-- The commands that look at all queues: stats, workers, schedules and metrics.
local connection = require("jobq.cli.connection")
local exit = require("jobq.cli.exit")
local health = require("jobq.inspect.health")
local jobq = require("jobq")
local json = require("jobq.util.json")
local metrics = require("jobq.metrics")
local output = require("jobq.cli.output")

local overview = { stats = {}, workers = {}, schedules = {}, metrics = {} }

---@param command any
function overview.describe(command)
  command:argument("queue", "Only these queues."):args("*"):target("queues")
  output.describe(command)
end

---@param stats table
---@return string
local function condition(stats)
  if stats.paused then
    return "paused"
  elseif stats.throttled_until then
    return "throttled"
  end
  return health.lacks_worker(stats) and "no worker" or "ok"
end

--- A row for each queue that has stats. `extra` gives the cells under `extra_headings`.
---@param queues any[]
---@param by_name table<string, table>
---@param extra_headings string[]
---@param extra fun(stats: table, name: string): ...
---@return string[] headings
---@return table[] rows
function overview.queue_table(queues, by_name, extra_headings, extra)
  local headings = { "QUEUE", "STATUS", ">WAITING", ">DELAYED", ">BLOCKED", ">RUNNING", ">DEAD", ">OLDEST", ">WORKERS" }
  local rows = {}
  for _, heading in ipairs(extra_headings) do
    headings[#headings + 1] = heading
  end
  for _, queue in ipairs(queues) do
    local name = queue.name
    local s = by_name[queue.name]
    if s then
      local oldest = s.waiting > 0 and output.duration(s.oldest_age) or "-"
      rows[#rows + 1] =
        { name, condition(s), s.waiting, s.delayed, s.blocked, s.running, s.dead, oldest, s.workers, extra(s, name) }
    end
  end
  return headings, rows
end

overview.stats.describe = overview.describe

function overview.stats.run(args, options)
  local queues = connection.queues(options, args.queues)
  local by_name, status = connection.each(queues, function(queue)
    return queue:stats()
  end)
  local totals = { ">DONE", ">RETRIED", ">DIED", ">DISCARDED" }
  local headings, rows = overview.queue_table(queues, by_name, totals, function(stats)
    return stats.totals.done, stats.totals.retried, stats.totals.died, stats.totals.discarded
  end)
  output.listing(args, json.object(by_name), headings, rows, "No queues.", status)
  return status
end

---@param workers table[]
---@return string[] headings
---@return table[] rows
function overview.worker_table(workers)
  local rows = {}
  for i, worker in ipairs(workers) do
    local job = worker.job
    local queues = table.concat(worker.queues, ",")
    if job then
      local status = health.is_stuck(worker) and "stuck" or "running"
      rows[i] = { worker.id, queues, status, output.duration(job.age), job.name, job.id }
    else
      rows[i] = { worker.id, queues, "ready", "-", "-", "-" }
    end
    table.move({
      ("%d/%d"):format(worker.running, worker.concurrency),
      worker.busy and ("%.0f%%"):format(worker.busy * 100) or "-",
      output.time(worker.started_at),
      worker.release or "-",
    }, 1, 4, 7, rows[i])
  end
  return { "WORKER", "QUEUES", "STATUS", ">FOR", "NAME", "ID", ">SLOTS", ">BUSY", "STARTED", "RELEASE" }, rows
end

overview.workers.describe = output.describe

function overview.workers.run(args, options)
  local client = jobq.new(options) --[[@as any]]
  local workers = exit.unless(client:workers())
  local headings, rows = overview.worker_table(workers)
  output.listing(args, workers, headings, rows, "No workers.")
end

overview.schedules.describe = overview.describe

function overview.schedules.run(args, options)
  local queues = connection.queues(options, args.queues)
  local all = {}
  local rows = {}
  local by_name, status = connection.each(queues, function(queue)
    return queue:schedules()
  end)
  for _, queue in ipairs(queues) do
    for _, entry in ipairs(by_name[queue.name] or {}) do
      entry.queue = queue.name
      entry.args = json.object(entry.args or {})
      local when = entry.cron or ("every %.13gs"):format(entry.every)
      local shown = output.clip(json.encode(entry.args), 60)
      all[#all + 1] = entry
      if entry.tz then
        when = when .. " in " .. entry.tz
      end
      rows[#all] = {
        queue.name,
        entry.key,
        when,
        entry.held and "no worker declares it" or output.time(entry.next_at),
        entry.name or "-",
        shown,
      }
    end
  end
  output.listing(args, all, { "QUEUE", "KEY", "WHEN", "NEXT", "NAME", "ARGS" }, rows, "No schedules.", status)
  return status
end

function overview.metrics.describe() end

function overview.metrics.run(_, options)
  local text, message, code = metrics.render(jobq.new(options))
  output.write(text or metrics.DOWN)
  exit.unless(text, message, code)
end

return overview
