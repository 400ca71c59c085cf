-- What the pages of one queue share: finding it, and the heading and tabs.
local STATES = require("jobq.inspect.copies").STATES
local clock = require("jobq.inspect.clock")
local h = require("jobq.web.html").format
local http = require("jobq.web.http")
local measure = require("jobq.inspect.stats").measure
local parts = require("jobq.web.parts")
local settings = require("jobq.inspect.settings")
local text = require("jobq.util.text")
local warnings = require("jobq.web.warnings")

local must = http.must

local page = {}

---@param visit jobq.Visit
---@param name? string
---@return any? queue
function page.find(visit, name)
  for _, known in ipairs((must(visit.client:queues()))) do
    if known == name then
      return visit.client:queue(name)
    end
  end
end

--- The queue that a request names. It has to exist, or pausing a mistyped name would create it.
---@param visit jobq.Visit
---@return any queue
function page.named(visit)
  local queue = page.find(visit, visit.query.queue)
  if not queue then
    http.refuse(404, "There is no queue of that name.")
  end
  return queue
end

---@param queue any
local function limits(queue)
  local set = must(settings.read(queue))
  local words = {}
  for _, name in ipairs({ "rate", "group_rate" }) do
    if set[name] then
      words[#words + 1] = name .. " " .. text.rate(set[name])
    end
  end
  for _, name in ipairs({ "concurrency", "group_concurrency", "max_waiting", "group_max_waiting", "max_dead" }) do
    if set[name] then
      words[#words + 1] = name .. " " .. text.count(set[name])
    end
  end
  if set.dead_ttl then
    words[#words + 1] = "dead_ttl " .. text.exact_duration(set.dead_ttl)
  end
  if set.ordered then
    words[#words + 1] = "ordered"
  end
  if set.partitions > 1 then
    words[#words + 1] = set.partitions .. " partitions"
  end
  return parts.note(table.concat(words, " · "))
end

---@param name string
---@param stats table
---@param current string
local function tabs(name, stats, current)
  local items = {}
  local function tab(query, label, count)
    local figure = count and h(" <small>%s</small>", text.count(count))
    items[#items + 1] = { query = query, label = { label, figure }, current = label == current }
  end
  for _, state in ipairs(STATES) do
    tab({ queue = name, state = state }, state, stats[state])
    if state == "dead" then
      tab({ queue = name, view = "errors" }, "errors")
    end
  end
  tab({ queue = name, view = "names" }, "names")
  if stats.groups > 0 or current == "groups" then -- It is last, so that its coming and going moves no other tab.
    tab({ queue = name, view = "groups" }, "groups", stats.groups)
  end
  return parts.tabs("tabs", items)
end

---@param visit jobq.Visit
---@param name string
---@param stats table
local function switch(visit, name, stats)
  local question = ("Stop workers from fetching jobs of %s?"):format(name)
  local button = (stats.paused or stats.throttled_until) and { action = "resume", label = "Resume" }
    or { action = "pause", label = "Pause", question = question }
  button.target = { queue = name }
  return parts.button(visit, button)
end

---@param visit jobq.Visit
---@param queue any
---@param tab string
---@param content fun(stats: table, now: number): any
---@return jobq.Page
function page.framed(visit, queue, tab, content)
  local stats = must(measure(queue))
  local time = must(clock.read(queue))
  local badges, sentences = warnings.of_queue(visit, queue.name, stats, time)
  local body = {
    parts.heading({ queue.name, badges }, switch(visit, queue.name, stats)),
    h('<p class="summary" id="summary"><span class="warning">%s</span>%s</p>', sentences, limits(queue)),
    tabs(queue.name, stats, tab),
    content(stats, time.now),
  }
  return { title = queue.name, body = body }
end

return page
