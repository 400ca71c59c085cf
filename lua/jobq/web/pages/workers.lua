-- The live workers, their load and their oldest jobs.
local h = require("jobq.web.html").format
local pager = require("jobq.web.pager")
local parts = require("jobq.web.parts")
local text = require("jobq.util.text")
local warnings = require("jobq.web.warnings")

local MAX_QUEUES, MAX_JOBS = 5, 5 -- in one row
local COLUMNS = {
  { "Worker" },
  { "State", "number" },
  { "Slots in use", "short" },
  { "Busy", "number" },
  { "Queues" },
  { "Oldest jobs", "wide" },
}

---@param names string[]
local function queue_links(names)
  local links = {}
  for i = 1, math.min(#names, MAX_QUEUES) do
    links[i] = { i > 1 and ", ", parts.queue_link(names[i]) }
  end
  return { links, #names > MAX_QUEUES and (" and %s more"):format(text.count(#names - MAX_QUEUES)) }
end

---@param jobs table[]
local function oldest_jobs(jobs)
  local lines = {}
  for i = 1, math.min(#jobs, MAX_JOBS) do
    local job = jobs[i]
    local link = parts.job_link(job.queue, { id = job.id, state = "running" })
    lines[i] = h('<div class="job">%s %s %s</div>', link, parts.name(job.name), parts.note(text.duration(job.age)))
  end
  return lines
end

--- A worker on short jobs reports between two of them, so its count can be below its recent mean.
---@param worker table
---@return string
local function slots_in_use(worker)
  local slots = worker.concurrency or 1
  local mean = math.floor((worker.busy or 0) * slots + 0.5)
  local about = mean > worker.running and "~" or ""
  return ("%s%s of %s"):format(about, text.count(math.max(mean, worker.running)), text.count(slots))
end

---@param visit jobq.Visit
---@return jobq.Page
return function(visit)
  local workers, pages = pager.slice(visit.query, warnings.workers(visit), 50)
  local rows = {}
  for i, worker in ipairs(workers) do
    local name = worker.pid and ("%s:%d"):format(worker.host, worker.pid) or worker.id
    rows[i] = {
      key = worker.id,
      { parts.name(name), worker.release and h("<small>%s</small>", parts.name(worker.release)) },
      warnings.worker_badge(worker),
      worker.running and slots_in_use(worker),
      worker.busy and ("%.0f %%"):format(worker.busy * 100),
      queue_links(worker.queues),
      oldest_jobs(worker.jobs),
    }
  end
  local list = parts.section("list", parts.table(COLUMNS, rows, "No worker is running."))
  return { title = "Workers", section = "Workers", body = { parts.heading("Workers"), list, pages } }
end
