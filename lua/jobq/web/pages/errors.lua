-- A queue's dead jobs by cause: the groups, and one group's jobs.
local backoff_section = require("jobq.web.pages.backoff")
local errors = require("jobq.inspect.errors")
local h = require("jobq.web.html").format
local http = require("jobq.web.http")
local pager = require("jobq.web.pager")
local parts = require("jobq.web.parts")
local queue_page = require("jobq.web.pages.queue")
local text = require("jobq.util.text")

local page = {}

local MAX_GROUPED = 2000 -- dead jobs, unless the viewer asks for all

---@param visit jobq.Visit
---@param queue any
---@return jobq.ErrorGroup[] groups
---@return integer grouped jobs
local function read_groups(visit, queue)
  local groups = http.must(errors.groups(queue, not visit.query.all and MAX_GROUPED or nil))
  local grouped = 0
  for _, group in ipairs(groups) do
    grouped = grouped + group.count
  end
  return groups, grouped
end

---@param visit jobq.Visit
---@param grouped integer
---@param stats table
local function coverage(visit, grouped, stats)
  if visit.query.all or stats.dead <= math.max(grouped, MAX_GROUPED) then
    return false
  end
  local words = ("Only the newest %s of %s dead jobs are counted. "):format(text.count(grouped), text.count(stats.dead))
  return parts.note({ words, parts.link(http.amend(visit.query, { all = 1 }), "Count them all") })
end

--- Each button carries the count and the times of death that the page shows, and acts on no other job.
---@param visit jobq.Visit
---@param group jobq.ErrorGroup
local function group_buttons(visit, group)
  local query, jobs = visit.query, group.jobs
  local target =
    { queue = query.queue, cause = group.cause, count = #jobs, first = jobs[#jobs].died, last = jobs[1].died }
  local back = query.view == "cause" and { queue = query.queue, view = "errors", all = query.all } or nil
  local function button(action, verb)
    local question = ("%s %s named %s?\n\n%s"):format(
      verb,
      text.counted(group.count, "dead job"),
      text.clip(group.name, 80),
      text.clip(group.pattern, 200)
    )
    return parts.button(visit, { action = action, label = verb, target = target, question = question, back = back })
  end
  return { button("retry_dead", "Retry"), button("delete_dead", "Delete") }
end

---@param visit jobq.Visit
---@param groups jobq.ErrorGroup[]
---@param count integer
local function retry_all_button(visit, groups, count)
  local last = 0
  for _, group in ipairs(groups) do
    last = math.max(last, group.jobs[1].died)
  end
  return parts.button(visit, {
    action = "retry_dead",
    label = "Retry all",
    target = { queue = visit.query.queue, count = count, first = 0, last = last },
    question = ("Retry %s?"):format(text.counted(count, "dead job")),
  })
end

---@param visit jobq.Visit
---@param queue any
---@return jobq.Page
function page.groups(visit, queue)
  return queue_page.framed(visit, queue, "errors", function(stats, now)
    local groups, grouped = read_groups(visit, queue)
    local shown, pages = pager.slice(visit.query, groups)
    local rows = {}
    local patterns = parts.errors(shown, "pattern")
    for i, group in ipairs(shown) do
      local query = { queue = queue.name, view = "cause", cause = group.cause, all = visit.query.all }
      rows[i] = {
        key = group.cause,
        parts.link(query, patterns[i]),
        parts.name(group.name),
        text.count(group.count),
        parts.time(group.last_at, now),
        group_buttons(visit, group),
      }
    end
    local columns = { { "Error", "wide" }, { "Name" }, { "Jobs", "number" }, { "Last", "time" } }
    if visit.token then
      columns[#columns + 1] = { "", "buttons" }
    end
    local all = groups[1] and retry_all_button(visit, groups, math.max(stats.dead, grouped))
    return {
      parts.section("list", parts.table(columns, rows, "No dead jobs.")),
      pages,
      h('<div class="pager" id="all"><span>%s</span>%s</div>', coverage(visit, grouped, stats), all),
      backoff_section(visit, queue, stats, now),
    }
  end)
end

---@param visit jobq.Visit
---@param group jobq.ErrorGroup
---@param now number
local function group_details(visit, group, now)
  local shown, pages = pager.slice(visit.query, group.jobs)
  local rows = {}
  local messages = parts.errors(shown, "error")
  for i, job in ipairs(shown) do
    local link = parts.job_link(visit.query.queue, job)
    rows[i] = { key = job.id, link, messages[i], parts.time(job.died / 1e6, now) }
  end
  local title = h("<h2>%s named %s</h2>", text.counted(group.count, "dead job"), parts.name(group.name))
  return {
    h('<div class="heading" id="cause">%s<div class="controls">%s</div></div>', title, group_buttons(visit, group)),
    h('<pre class="card error" id="pattern">%s</pre>', group.pattern),
    parts.section("list", parts.table({ { "Job" }, { "Message", "wide" }, { "Died", "time" } }, rows)),
    pages,
  }
end

---@param visit jobq.Visit
---@param queue any
---@return jobq.Page
function page.group(visit, queue)
  return queue_page.framed(visit, queue, "errors", function(stats, now)
    local groups, grouped = read_groups(visit, queue)
    local content = parts.section("list", parts.empty("No dead job has this cause now."))
    for _, group in ipairs(groups) do
      if group.cause == visit.query.cause then
        content = group_details(visit, group, now)
      end
    end
    return { content, coverage(visit, grouped, stats) }
  end)
end

return page
