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
local SAMPLED = 40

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
---@param selection {cause?: string, variant?: string, name?: string}
---@param remark? string|false for the question
local function group_buttons(visit, group, selection, remark)
  local query, jobs = visit.query, group.jobs
  local target =
    http.amend(selection, { queue = query.queue, count = #jobs, first = jobs[#jobs].died, last = jobs[1].died })
  local leaves_page = query.view == "cause" and not selection.variant
  local back = leaves_page and { queue = query.queue, view = "errors", all = query.all } or nil
  local function button(action, verb)
    local question = ("%s %s named %s?\n\n%s%s"):format(
      verb,
      text.counted(group.count, "dead job"),
      text.label(group.name, 80),
      selection.name and "That is whatever their errors are." or text.clip(group.pattern, 200),
      remark and "\n\n" .. remark or ""
    )
    return parts.button(visit, { action = action, label = verb, target = target, question = question, back = back })
  end
  return { button("retry_dead", "Retry"), button("delete_dead", "Delete") }
end

---@param visit jobq.Visit
---@param columns jobq.Column[] those before the count
---@param rows table[]
---@param if_empty? string
local function group_table(visit, columns, rows, if_empty)
  table.insert(columns, { "Jobs", "number" })
  table.insert(columns, { "Last", "time" })
  columns[#columns + 1] = visit.token and { "", "buttons" } or nil
  return parts.table(columns, rows, if_empty)
end

--- Messages may differ in words that no rule knows, such as streets. A job name takes all of its causes together.
---@param visit jobq.Visit
---@param groups jobq.ErrorGroup[]
---@param now number
local function names_section(visit, groups, now)
  local names, rows = errors.by_name(groups), {}
  for i = 1, #names < #groups and math.min(#names, pager.SIZE) or 0 do
    local group = names[i]
    local buttons = group_buttons(visit, group, { name = group.name })
    rows[i] =
      { key = group.name, parts.name(group.name), text.count(group.count), parts.time(group.last_at, now), buttons }
  end
  local list = rows[1] and { h("<h2>Dead jobs by name</h2>"), group_table(visit, { { "Name" } }, rows) }
  return parts.section("names", list)
end

---@param visit jobq.Visit
---@param group jobq.ErrorGroup
---@param now number
local function variants_section(visit, group, now)
  local variants, rows = errors.variants(group), {}
  local shown = { unpack(variants, 1, variants[2] and math.min(#variants, pager.SIZE) or 0) }
  for i, pattern in ipairs(parts.errors(shown, "pattern")) do
    local variant = shown[i]
    local buttons = group_buttons(visit, variant, { cause = group.cause, variant = variant.cause })
    rows[i] = { key = variant.cause, pattern, text.count(variant.count), parts.time(variant.last_at, now), buttons }
  end
  local rest = #variants > #shown and parts.note(("These are the largest of %s."):format(text.count(#variants)))
  return parts.section("variants", rows[1] and { group_table(visit, { { "Variant", "wide" } }, rows), rest })
end

--- Says that a group has variants, from a sample of its jobs.
---@param group jobq.ErrorGroup
---@return string|false
local function variants_remark(group)
  local sample = { jobs = {} } ---@type any
  for i = 1, group.count, math.ceil(group.count / SAMPLED) do
    table.insert(sample.jobs, group.jobs[i])
  end
  return #errors.variants(sample) > 1 and "It has variants, which its page lists apart."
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
      local remark = variants_remark(group)
      rows[i] = {
        key = group.cause,
        { parts.link(query, patterns[i]), remark and h("<small>%s</small>", remark) },
        parts.name(group.name),
        text.count(group.count),
        parts.time(group.last_at, now),
        group_buttons(visit, group, { cause = group.cause }, remark),
      }
    end
    local all = groups[1] and retry_all_button(visit, groups, math.max(stats.dead, grouped))
    return {
      parts.section("list", group_table(visit, { { "Error", "wide" }, { "Name" } }, rows, "No dead jobs.")),
      pages,
      h('<div class="pager" id="all"><span>%s</span>%s</div>', coverage(visit, grouped, stats), all),
      names_section(visit, groups, now),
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
  local buttons = group_buttons(visit, group, { cause = group.cause })
  local title = h("<h2>%s named %s</h2>", text.counted(group.count, "dead job"), parts.name(group.name))
  return {
    h('<div class="heading" id="cause">%s<div class="controls">%s</div></div>', title, buttons),
    h('<pre class="card error" id="pattern">%s</pre>', group.pattern),
    variants_section(visit, group, now),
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
