-- The overview: a page of queues, with their figures and trends.
local clock = require("jobq.inspect.clock")
local figures = require("jobq.web.figures")
local h = require("jobq.web.html").format
local history = require("jobq.inspect.history")
local measure = require("jobq.inspect.stats").measure
local must = require("jobq.web.http").must
local pager = require("jobq.web.pager")
local parts = require("jobq.web.parts")
local text = require("jobq.util.text")
local triage = require("jobq.inspect.triage")
local warnings = require("jobq.web.warnings")

local COLUMNS = {
  { "Queue" },
  { "Trend", "trend" },
  { "Waiting", "number" },
  { "Oldest", "number" },
  { "Running", "number" },
  { "Delayed", "number" },
  { "Blocked", "number" },
  { "Dead", "number" },
  { "Done", "number" },
  { "Workers", "number" },
}
local FILTER = '<form role="search"><input type="search" name="filter" value="%s" placeholder="Filter by name" '
  .. 'aria-label="Queue name"></form>'

---@param sum table
---@param stats table
local function add(sum, stats)
  for _, state in ipairs({ "waiting", "delayed", "blocked", "running", "dead" }) do
    sum[state] = sum[state] + stats[state]
  end
  sum.oldest_age = math.max(sum.oldest_age, stats.oldest_age)
  sum.totals.done = sum.totals.done + stats.totals.done
end

---@param visit jobq.Visit
---@param queue any
---@param stats table
---@param past jobq.History
---@return table
local function queue_row(visit, queue, stats, past)
  local function count(state)
    local figure =
      h('<span class="count %s">%s</span>', stats[state] == 0 and "zero" or state, text.count(stats[state]))
    return parts.link({ queue = queue.name, state = state }, figure)
  end
  local badges = warnings.of_queue(visit, queue.name, stats, (must(clock.read(queue))))
  return {
    key = queue.name,
    { parts.queue_link(queue.name), badges },
    figures.trend(past),
    count("waiting"),
    figures.oldest(stats),
    count("running"),
    count("delayed"),
    count("blocked"),
    count("dead"),
    text.count(stats.totals.done),
    stats.workers,
  }
end

---@param names string[]
---@param filter? string
---@return string[]
local function matching(names, filter)
  local wanted = (filter or ""):lower():gsub("%s", "")
  local found = {}
  for _, name in ipairs(names) do
    if name:lower():find(wanted, 1, true) then
      found[#found + 1] = name
    end
  end
  return found
end

---@param visit jobq.Visit
---@return jobq.Page
return function(visit)
  local query = visit.query
  local all = must(visit.client:queues())
  local found = matching(all, query.filter)
  local names, pages = pager.slice(query, #found > pager.SIZE and triage(visit.client, found) or found)
  warnings.workers(visit, names)
  local sum = { waiting = 0, delayed = 0, blocked = 0, running = 0, dead = 0, oldest_age = 0, totals = { done = 0 } }
  local rows = {}
  local failures = {}
  local summed_history = history.empty(figures.span(query))
  for i, name in ipairs(names) do
    local queue = visit.client:queue(name)
    local stats, message, code = measure(queue)
    if code == "redis" then -- one queue that cannot be read does not hide the others
      rows[i] = { key = name, { name, parts.badge("unreadable", "dead") } }
      failures[#failures + 1] = { queue = name, message = message }
    else
      stats = must(stats, code and message, code) --[[@as table]]
      local past = must(history.read(queue, summed_history.span))
      rows[i] = queue_row(visit, queue, stats, past)
      add(sum, stats)
      history.add(summed_history, past)
    end
  end
  local scope = ("These figures cover the %s below, of %s. Those in trouble come first."):format(
    text.counted(#names, "queue"),
    text.count(#all)
  )
  local if_empty = all[1] and "No queue's name has that in it." or "No queues yet. One appears with its first job."
  local body = {
    parts.heading("Queues", #names < #all and { parts.note(scope), h(FILTER, query.filter) }),
    figures.tiles(sum),
    figures.charts(query, summed_history),
    parts.section("list", parts.table(COLUMNS, rows, if_empty)),
    pages,
    parts.unread(failures),
  }
  return { title = "Queues", body = body }
end
