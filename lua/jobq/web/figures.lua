-- A queue's headline figures, and the charts of its history.
local h = require("jobq.web.html").format
local history = require("jobq.inspect.history")
local http = require("jobq.web.http")
local parts = require("jobq.web.parts")
local text = require("jobq.util.text")

local figures = {}

local WIDTH, HEIGHT = 600, 100
local LEAST_TREND_TOP = 10 -- jobs; a queue that wavers between 0 and 1 must look flat
local SPAN_LABELS = { recent = "10 min", hour = "1 hour", day = "1 day", week = "1 week" }
local CLOCKS = { recent = "!%H:%M:%S", hour = "!%H:%M", day = "!%H:%M", week = "!%a %H:%M" }
local ROUND_NUMBERS = { 1, 1.6, 2, 3, 4, 6, 8, 10 }
local ROUND_TIMES = { 2, 10, 30, 60, 120, 600, 1800, 3600, 7200, 21600, 43200, 86400 }

---@param value number
---@return number
local function round_number(value)
  local unit = 10 ^ math.floor(math.log(value, 10))
  for _, step in ipairs(ROUND_NUMBERS) do
    if step * unit >= value then
      return step * unit
    end
  end
  return value
end

---@param seconds number
---@return number
local function round_time(seconds)
  for _, round in ipairs(ROUND_TIMES) do
    if round >= seconds then
      return round
    end
  end
  return math.ceil(seconds / 172800) * 172800
end

---@param value number
---@return string
local function brief(value)
  return value >= 1e6 and ("%gM"):format(value / 1e6)
    or value >= 1e3 and ("%gk"):format(value / 1e3)
    or ("%g"):format(value)
end

--- A line draws one field of the history's points. Its legend gives the span's `total` of that name, or else the peak.
local WAITING = { tone = "waiting", field = "waiting" }
local CHARTS = {
  {
    id = "throughput",
    title = "Jobs per second",
    { tone = "waiting", field = "queued_rate", total = "queued" },
    { tone = "done", field = "done_rate", total = "done" },
    { tone = "dead", field = "failed_rate", total = "failed" },
  },
  { id = "depth", title = "Waiting jobs", WAITING },
  {
    id = "wait",
    title = "Longest wait",
    round = round_time,
    words = text.duration,
    { tone = "delayed", field = "oldest_age" },
  },
}

---@param past jobq.History
---@param field string
---@return number peak
---@return number sum
local function measure(past, field)
  local peak, sum = 0, 0
  for _, point in ipairs(past.points) do
    peak = math.max(peak, point[field] or 0)
    sum = sum + (point[field] or 0)
  end
  return peak, sum
end

--- The line breaks where nothing is known, and is dashed where it is estimated. A lone point shows as a dot.
---@param past jobq.History
---@param line table
---@param top number
local function path(past, line, top)
  local solid, dashed, last = {}, {}, nil
  for i, point in ipairs(past.points) do
    local value = point[line.field]
    local x, y = WIDTH * (i - 1) / (#past.points - 1), HEIGHT * (1 - (value or 0) / top)
    local place = value
      and { at = ("%d %d"):format(x + 0.5, y + 0.5), is_estimated = point.estimated and not line.total }
    if place and last and (place.is_estimated or last.is_estimated) then
      dashed[#dashed + 1] = (last.is_estimated and dashed[1] and "L" or "M" .. last.at .. "L") .. place.at
    end
    if place and not place.is_estimated then
      solid[#solid + 1] = last and not last.is_estimated and "L" .. place.at or "M" .. place.at .. "h0"
    end
    last = place
  end
  local estimate = dashed[1] and h('<path class="line estimate %s" d="%s"/>', line.tone, table.concat(dashed))
  return { h('<path class="line %s" d="%s"/>', line.tone, table.concat(solid)), estimate }
end

--- When a point's step began, by the clock.
---@param past jobq.History
---@param position integer
---@return string
local function time_of(past, position)
  local newest = past.newest or math.floor(os.time() / past.step)
  return tostring(os.date(CLOCKS[past.span], (newest - #past.points + position) * past.step))
end

--- What page.js shows for the point under the pointer: a line for each.
---@param chart table
---@param past jobq.History
---@return string
local function readouts(chart, past)
  local lines = {}
  for i, point in ipairs(past.points) do
    local words = {}
    for _, line in ipairs(chart) do
      local value = point[line.field]
      if value and line.total then
        words[#words + 1] = ("%.1f %s"):format(value, line.total)
      elseif value then
        words[#words + 1] = (point.estimated and "about " or "") .. (chart.words or text.count)(value)
      end
    end
    lines[i] = ("%s UTC: %s"):format(time_of(past, i), words[1] and table.concat(words, ", ") or "no sample")
  end
  return table.concat(lines, "\n")
end

---@param content any
local function svg(content)
  return h('<svg viewBox="0 0 %s %s" preserveAspectRatio="none" aria-hidden="true">%s</svg>', WIDTH, HEIGHT, content)
end

local GRID = h('<path class="grid" d="M0 0H%sM0 %sH%sM0 %sH%s"/>', WIDTH, HEIGHT / 2, WIDTH, HEIGHT, WIDTH)
local CHART = '<figure class="card" id="%s" data-readouts="%s"><figcaption><b>%s</b>%s</figcaption>'
  .. '<div class="values"><span>%s</span><span>%s</span><span>0</span></div>%s'
  .. '<div class="times"><span>%s</span><span>%s</span><span>%s UTC</span></div><output></output></figure>'

---@param chart table
---@param past jobq.History
local function draw(chart, past)
  local top = 2
  local legend = {}
  local paths = { GRID }
  for i, line in ipairs(chart) do
    local peak = measure(past, line.field)
    local label = line.total and { text.count(select(2, measure(past, line.total))), " ", line.total }
      or { "peak ", (chart.words or text.count)(peak) }
    top = math.max(top, peak)
    legend[i] = h('<span class="key %s">%s</span>', line.tone, label)
  end
  top = (chart.round or round_number)(top)
  for i, line in ipairs(chart) do
    paths[i + 1] = path(past, line, top)
  end
  local words = chart.words or brief
  local count = #past.points
  local first, middle, last = time_of(past, 1), time_of(past, math.ceil(count / 2)), time_of(past, count)
  local lines = readouts(chart, past)
  return h(CHART, chart.id, lines, chart.title, legend, words(top), words(top / 2), svg(paths), first, middle, last)
end

--- The span of history that a query asks for.
---@param query table<string, string>
---@return string
function figures.span(query)
  local span = query.span or "hour"
  if not SPAN_LABELS[span] then
    http.refuse(404, "There is no such span.")
  end
  return span
end

---@param query table<string, string>
---@param past jobq.History
function figures.charts(query, past)
  local spans, charts = {}, {}
  for i, span in ipairs(history.SPANS) do
    local to = http.amend(query, { span = span.name })
    spans[i] = { query = to, label = SPAN_LABELS[span.name], current = span.name == past.span }
  end
  for i, chart in ipairs(CHARTS) do
    charts[i] = draw(chart, past)
  end
  return { parts.tabs("spans", spans), h('<div class="charts" id="charts">%s</div>', charts) }
end

--- A small chart of the waiting jobs.
---@param past jobq.History
function figures.trend(past)
  return svg(path(past, WAITING, math.max(measure(past, WAITING.field), LEAST_TREND_TOP)))
end

---@param stats table
---@return string
function figures.oldest(stats)
  return stats.waiting > 0 and text.duration(stats.oldest_age) or "–"
end

---@param stats table
function figures.tiles(stats)
  local function tile(tone, label, value)
    return h('<div class="card tile %s"><span>%s</span><b>%s</b></div>', tone, label, value)
  end
  return h('<div class="tiles" id="tiles">%s</div>', {
    tile("waiting", "Waiting", text.count(stats.waiting)),
    tile("", "Oldest", figures.oldest(stats)),
    tile("running", "Running", text.count(stats.running)),
    tile("delayed", "Delayed", text.count(stats.delayed)),
    tile("blocked", "Blocked", text.count(stats.blocked)),
    tile("done", "Done", text.count(stats.totals.done)),
    tile("dead", "Dead", text.count(stats.dead)),
  })
end

return figures
