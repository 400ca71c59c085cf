-- A queue's jobs in one state.
local copies = require("jobq.inspect.copies")
local figures = require("jobq.web.figures")
local history = require("jobq.inspect.history")
local http = require("jobq.web.http")
local pager = require("jobq.web.pager")
local parts = require("jobq.web.parts")
local queue_page = require("jobq.web.pages.queue")
local text = require("jobq.util.text")
local workflow = require("jobq.web.workflow")

local must = http.must

local NOT_KEPT = "No %s jobs. Only a job with the option keep leaves a record."

--- What a cell may need besides its job.
---@alias jobq.Listing {visit: jobq.Visit, queue: string, now: number, errors: any[]}

---@param title string
---@param field string
local function time_column(title, field)
  local function cell(job, listing)
    return parts.time(job[field], listing.now)
  end
  return { title, "time", cell = cell }
end

---@param job jobq.Record
---@param listing jobq.Listing
local function running_time(job, listing)
  return job.fetched_at and text.duration(listing.now - job.fetched_at) or "–"
end

local ARGUMENTS = {
  "Arguments",
  "wide",
  cell = function(job)
    return parts.arguments(job)
  end,
}
local ERROR = {
  "Error",
  "wide",
  cell = function(_, listing, row)
    return listing.errors[row]
  end,
}
local LAST_ERROR = {
  "Last error",
  "wide",
  cell = function(job, listing, row)
    return job.error and listing.errors[row]
  end,
}
local PROMOTE = {
  "",
  "short",
  cell = function(job, listing)
    return parts.promote_button(listing.visit, job)
  end,
}
local WORKER = {
  "Worker",
  cell = function(job)
    return parts.name(job.worker and (job.worker:gsub("(:%d+):%x+$", "%1")))
  end,
}
local WAITS_FOR = {
  "Waits for",
  cell = function(job)
    if job.reason == "children" and job.children then
      return { "children: ", workflow.counts(job.children) }
    end
    return { job.reason, " ", parts.name(job.limiter or job.signals and table.concat(job.signals, ", ")) }
  end,
}
local ENDED = { ARGUMENTS, time_column("Ended", "ended_at"), if_empty = NOT_KEPT }

--- Each state's columns, after the id and the name.
local LISTS = {
  waiting = { ARGUMENTS, time_column("Ready", "run_at") },
  delayed = { { ARGUMENTS[1], cell = ARGUMENTS.cell }, LAST_ERROR, time_column("Due", "run_at"), button = PROMOTE },
  blocked = { ARGUMENTS, WAITS_FOR, time_column("Since", "blocked_at") },
  running = { ARGUMENTS, WORKER, { "Running for", "short", cell = running_time } },
  dead = { ERROR, time_column("Died", "ended_at") },
  done = ENDED,
  expired = ENDED,
  cancelled = ENDED,
}

---@param list table
---@param jobs jobq.Record[]
---@param listing jobq.Listing
---@param if_empty string
local function job_table(list, jobs, listing, if_empty)
  local rows = {}
  local columns = { unpack(list) }
  if listing.visit.token then
    columns[#columns + 1] = list.button
  end
  for i, job in ipairs(jobs) do
    local key = (parts.copy_key(job) or "") .. " " .. job.id
    local link = { parts.job_link(listing.queue, job), job.stopping and parts.state(job) }
    rows[i] = { key = key, link, parts.name(job.name) }
    for n, column in ipairs(columns) do
      rows[i][n + 2] = column.cell(job, listing, i)
    end
  end
  return parts.table({ { "Job" }, { "Name" }, unpack(columns) }, rows, if_empty)
end

---@param visit jobq.Visit
---@param queue any
---@return jobq.Page
return function(visit, queue)
  local query = visit.query
  local state = query.state or "waiting"
  local list = LISTS[state]
  if not list then
    return http.refuse(404, "There is no such state.")
  end
  local jobs, cursor = pager.read(function(from, limit)
    return copies.page(queue, state, from, limit)
  end, query.cursor)
  local if_empty = (query.cursor or cursor) and "No jobs on this page."
    or (list.if_empty or "No %s jobs."):format(state)
  return queue_page.framed(visit, queue, state, function(stats, now)
    local past = state == "waiting" and must(history.read(queue, figures.span(query)))
    local listing = { visit = visit, queue = queue.name, now = now, errors = parts.errors(jobs, "error") }
    return {
      past and { figures.tiles(stats), figures.charts(query, past) },
      parts.section("list", job_table(list, jobs, listing, if_empty)),
      pager.follow(query, { shown = #jobs, total = stats[state], cursor = cursor }),
      state == "delayed" and jobs[1] and parts.note({
        "The ",
        parts.link({ queue = queue.name, view = "errors" }, "Errors tab"),
        " promotes jobs in backoff in bulk.",
      }) or false,
    }
  end)
end
