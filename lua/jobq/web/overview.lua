-- The pages that span all queues.
local h = require("jobq.web.html").format
local must = require("jobq.web.http").must
local parts = require("jobq.web.parts")
local text = require("jobq.web.text")

local overview = {}

--- Calls a method of every queue. One queue that cannot be read does not hide the others.
---@param client any
---@param method string
---@param visitor fun(name: string, result: any, problem?: string)
local function each_queue(client, method, visitor)
  for _, name in ipairs((must(client:queues()))) do
    local queue = client:queue(name)
    local result, message, code = queue[method](queue)
    visitor(name, code ~= "redis" and must(result, message, code) or nil, message)
  end
end

---@param sum table
---@param stats table
local function add(sum, stats)
  for field, value in pairs(sum) do
    if field == "totals" then
      add(value, stats.totals)
    else
      sum[field] = field == "oldest_age" and math.max(value, stats[field]) or value + stats[field]
    end
  end
end

---@param name string
---@param stats table
---@return table
local function queue_row(name, stats)
  local function count(state)
    local tone = stats[state] == 0 and "zero" or state
    return parts.link(
      { queue = name, state = state },
      h('<span class="count %s">%s</span>', tone, text.count(stats[state]))
    )
  end
  return {
    { parts.queue_link(name), parts.health(stats) },
    count("waiting"),
    stats.waiting > 0 and text.duration(stats.oldest_age) or "–",
    count("running"),
    count("delayed"),
    count("dead"),
    text.count(stats.totals.done),
    stats.workers,
  }
end

---@param visit jobq.Visit
---@return jobq.Page
function overview.queues(visit)
  local totals = { queued = 0, done = 0, retried = 0, died = 0 }
  local sum, rows = { waiting = 0, delayed = 0, running = 0, dead = 0, oldest_age = 0, totals = totals }, {}
  each_queue(visit.client, "stats", function(name, stats, problem)
    rows[#rows + 1] = stats and queue_row(name, stats) or { { name, " ", parts.error(problem) } }
    if stats then
      add(sum, stats)
    end
  end)
  local columns = { "Queue", "#Waiting", "#Oldest", "#Running", "#Delayed", "#Dead", "#Done", "#Workers" }
  local list = parts.table(columns, rows, "No queues yet. One appears with its first job.")
  local body = { parts.heading("Queues"), parts.figures("*", sum), parts.live("list", list) }
  return { title = "Queues", body = body, refresh = "parts" }
end

---@param title string
---@param list any
---@return jobq.Page
local function list_page(title, list)
  local body = { parts.heading(title), parts.live("list", list) }
  return { title = title, section = title, body = body, refresh = "parts" }
end

---@param visit jobq.Visit
---@return jobq.Page
function overview.workers(visit)
  local rows = {}
  for i, worker in ipairs((must(visit.client:workers()))) do
    local queues, job = {}, worker.job
    for n, name in ipairs(worker.queues) do
      queues[n] = { n > 1 and ", ", parts.queue_link(name) }
    end
    rows[i] = {
      worker.pid and ("%s:%d"):format(worker.host, worker.pid) or worker.id,
      not job and parts.badge("idle") or job.stuck and parts.badge("stuck", "dead") or parts.badge("running"),
      queues,
      job and parts.job_link(job.queue, job.id),
      job and job.name,
      job and text.duration(job.age),
    }
  end
  local columns = { "Worker", "State", "Queues", "Job", "Name", "#For" }
  return list_page("Workers", parts.table(columns, rows, "No worker is running."))
end

---@param visit jobq.Visit
---@return jobq.Page
function overview.schedules(visit)
  local rows = {}
  each_queue(visit.client, "schedules", function(name, schedules)
    for _, entry in ipairs(schedules or {}) do
      local timing = entry.every and "every " .. text.duration(entry.every) or h("<code>%s</code> UTC", entry.cron)
      local args = parts.snippet(entry.args)
      rows[#rows + 1] = { entry.key, parts.queue_link(name), timing, entry.name, args, parts.time(entry.next_at) }
    end
  end)
  local columns = { "Schedule", "Queue", "When", "Name", "Arguments", "#Next" }
  return list_page("Schedules", parts.table(columns, rows, "Nothing is scheduled."))
end

return overview
