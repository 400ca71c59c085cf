-- A queue's figures by job name.
local by_name = require("jobq.inspect.stats").by_name
local must = require("jobq.web.http").must
local parts = require("jobq.web.parts")
local queue_page = require("jobq.web.pages.queue")
local text = require("jobq.util.text")

local COLUMNS = {
  { "Name", "wide" },
  { "Runs", "number" },
  { "Failed", "number" },
  { "Share failed", "short" },
  { "Mean time", "short" },
  { "Time in all", "short" },
}
local SCOPE = "These are the first 100 names that the queue has run, the most time first."

---@param visit jobq.Visit
---@param queue any
---@return jobq.Page
return function(visit, queue)
  local names, rows = must(by_name(queue)), {}
  table.sort(names, function(a, b)
    return a.seconds > b.seconds or a.seconds == b.seconds and a.name < b.name
  end)
  for i, figures in ipairs(names) do
    local runs = math.max(figures.runs, 1)
    rows[i] = {
      key = figures.name,
      parts.name(figures.name),
      text.count(figures.runs),
      text.count(figures.failures),
      text.percent(math.min(figures.failures / runs, 1)),
      text.duration(figures.seconds / runs),
      text.duration(figures.seconds),
    }
  end
  return queue_page.framed(visit, queue, "names", function()
    return { parts.section("list", parts.table(COLUMNS, rows, "No job has run yet.")), parts.note(SCOPE) }
  end)
end
