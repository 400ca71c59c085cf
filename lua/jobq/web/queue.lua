-- One queue's pages: its jobs by state, and its dead jobs by error.
local core = require("jobq.core")
local errors = require("jobq.queue.errors")
local h = require("jobq.web.html").format
local http = require("jobq.web.http")
local inspect = require("jobq.queue.inspect")
local parts = require("jobq.web.parts")
local settings = require("jobq.queue.settings")
local text = require("jobq.web.text")

local must = http.must

local page = {}

local JOBS_PER_PAGE, MAX_GROUPS = 25, 200
local NOT_KEPT = "No %s jobs. Only a job with the option keep leaves a record."

--- What each state's list shows last: two headings, and the record's field for the time.
local LISTS = {
  waiting = { "Arguments", "#Ready", "run_at" },
  delayed = { "Arguments", "#Due", "run_at" },
  running = { "Arguments", "#Enqueued", "enqueued_at" },
  dead = { "Error", "#Died", "ended_at" },
  done = { "Arguments", "#Ended", "ended_at", NOT_KEPT },
  expired = { "Arguments", "#Ended", "ended_at", NOT_KEPT },
  cancelled = { "Arguments", "#Ended", "ended_at", NOT_KEPT },
}

--- The queue that a request names. It has to exist, or pausing a mistyped name would create it.
---@param visit jobq.Visit
---@return any queue
function page.named(visit)
  for _, name in ipairs((must(visit.client:queues()))) do
    if name == visit.query.queue then
      return visit.client:queue(name)
    end
  end
  http.refuse(404, "There is no queue of that name.")
end

--- Stands for a group in a form, since an error's text can be long.
---@param group jobq.ErrorGroup
---@return string
function page.group_key(group)
  return core.sha1(#group.name .. ":" .. group.name .. group.error)
end

---@param queue any
---@return any
local function limits(queue)
  local set, words = must(settings.read(queue)), {}
  words[1] = set.rate and ("rate %s per %s"):format(text.count(set.rate.n), text.duration(set.rate.per)) or nil
  for _, name in ipairs({ "concurrency", "max_waiting", "max_dead" }) do
    words[#words + 1] = set[name] and name .. " " .. text.count(set[name]) or nil
  end
  words[#words + 1] = set.partitions > 1 and set.partitions .. " partitions" or nil
  return words[1] and h('<span class="note">%s</span>', table.concat(words, " · ")) or false
end

---@param name string
---@param stats table
---@param current string
local function tabs(name, stats, current)
  local items = {}
  local function tab(query, label, count)
    local template = '<a href="%s" aria-current="%s">%s%s</a>'
    local figure = count and h(" <small>%s</small>", text.count(count))
    items[#items + 1] = h(template, http.link(query), label == current and "page" or "false", label, figure)
  end
  for _, state in ipairs(inspect.STATES) do
    tab({ queue = name, state = state }, state, stats[state])
    if state == "dead" then
      tab({ queue = name, view = "errors" }, "errors")
    end
  end
  return h('<nav class="tabs" id="tabs" data-live>%s</nav>', items)
end

---@param visit jobq.Visit
---@param queue any
---@param tab string
---@param list any
---@return jobq.Page
local function framed(visit, queue, tab, list)
  local stats, target = must(queue:stats()), { queue = queue.name }
  local switch = stats.paused and parts.button(visit, "resume", target, "Resume")
    or parts.button(visit, "pause", target, "Pause", ("Stop workers from fetching jobs of %s?"):format(queue.name))
  local body = {
    parts.heading({ queue.name, parts.health(stats) }, { limits(queue), switch }),
    tabs(queue.name, stats, tab),
    tab == "waiting" and parts.figures(queue.name, stats),
    parts.live("list", list),
  }
  -- Grouping reads every dead job, which is too much to repeat unasked.
  return { title = queue.name, body = body, refresh = tab ~= "errors" and "parts" or nil }
end

---@param visit jobq.Visit
---@param queue any
---@return jobq.Page
function page.jobs(visit, queue)
  local state, cursor, rows = visit.query.state or "waiting", visit.query.cursor, {}
  local list = LISTS[state] or http.refuse(404, "There is no such state.")
  local jobs, following = must(queue:list(state, { cursor = cursor, limit = JOBS_PER_PAGE }))
  for i, job in ipairs(jobs) do
    local detail = state == "dead" and parts.error(job.error) or parts.snippet(job.args)
    rows[i] = { parts.job_link(queue.name, job.id), text.clip(job.name or "", 80), detail, parts.time(job[list[3]]) }
  end
  local if_empty = (cursor or following) and "No jobs on this page." or (list[4] or "No %s jobs."):format(state)
  local first = cursor and parts.link({ queue = queue.name, state = state }, "← First page")
  local later = following and parts.link({ queue = queue.name, state = state, cursor = following }, "Next page →")
  local pager = h('<nav class="pager"><span>%s</span><span>%s</span></nav>', first, later)
  return framed(visit, queue, state, { parts.table({ "Job", "Name", list[1], list[2] }, rows, if_empty), pager })
end

---@param visit jobq.Visit
---@param queue any
---@return jobq.Page
function page.errors(visit, queue)
  local groups, rows = must(errors.groups(queue)), {}
  for i = 1, math.min(#groups, MAX_GROUPS) do
    local group = groups[i]
    rows[i] = {
      parts.link({ queue = queue.name, id = group.id }, parts.error(group.error)),
      text.clip(group.name, 80),
      text.count(group.count),
      parts.time(group.last_at),
      parts.button(visit, "retry_group", { queue = queue.name, group = page.group_key(group) }, "Retry these"),
    }
  end
  local more = #groups > #rows and ("%s smaller groups are not shown."):format(text.count(#groups - #rows))
  local all = groups[1]
    and parts.button(visit, "retry_all", { queue = queue.name }, "Retry all", "Retry every dead job?")
  return framed(visit, queue, "errors", {
    parts.table({ "Error", "Name", "#Jobs", "#Last", "#" }, rows, "No dead jobs."),
    h('<div class="pager"><span class="note">%s</span>%s</div>', more, all),
  })
end

return page
