-- The schedules of every queue.
local clock = require("jobq.inspect.clock")
local h = require("jobq.web.html").format
local health = require("jobq.inspect.health")
local must = require("jobq.web.http").must
local pager = require("jobq.web.pager")
local parts = require("jobq.web.parts")
local schedules = require("jobq.inspect.schedules")
local text = require("jobq.util.text")

---@param visit jobq.Visit
---@param queue string
---@param entry table from q:schedules
---@param now number
---@return table
local function schedule_row(visit, queue, entry, now)
  local zoned = entry.tz and entry.next_at and schedules.local_time(entry.tz, entry.next_at)
  return {
    key = queue .. " " .. entry.key,
    {
      parts.name(entry.key),
      entry.held and parts.badge("no worker declares it", "delayed")
        or health.is_overdue(entry.next_at, now) and parts.badge("overdue", "dead"),
    },
    parts.queue_link(queue),
    entry.every and "every " .. text.exact_duration(entry.every)
      or h("<span><code>%s</code></span> <small>%s</small>", entry.cron, entry.tz or "UTC"),
    parts.name(entry.name),
    parts.arguments(entry),
    { parts.time(entry.next_at, now), zoned and h("<small>%s in its zone</small>", zoned) },
    parts.button(visit, {
      action = "run_schedule",
      label = "Run now",
      target = { queue = queue, key = entry.key },
      question = ("Enqueue one job of the schedule %s now?"):format(text.label(entry.key, 80)),
    }),
  }
end

---@param visit jobq.Visit
---@return jobq.Page
return function(visit)
  local found = must(schedules.of_every_queue(visit.client))
  local all = {}
  local rows = {}
  for _, of_queue in ipairs(found) do
    for _, entry in ipairs(of_queue.value) do
      all[#all + 1] = { queue = of_queue.queue, entry = entry }
    end
  end
  local shown, pages = pager.slice(visit.query, all, 50)
  local now = shown[1] and must(clock.read(visit.client:queue(shown[1].queue))).now
  for i, item in ipairs(shown) do
    rows[i] = schedule_row(visit, item.queue, item.entry, now)
  end
  local columns = { { "Schedule" }, { "Queue" }, { "When" }, { "Name" }, { "Arguments" }, { "Next", "time" } }
  if visit.token then
    columns[#columns + 1] = { "", "short" }
  end
  local list = parts.section("list", parts.table(columns, rows, "Nothing is scheduled."))
  local body = { parts.heading("Schedules"), list, pages, parts.unread(found.failures) }
  return { title = "Schedules", section = "Schedules", body = body }
end
