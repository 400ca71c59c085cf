-- The parts of a job's page that show its tags, its history and its log.
local h = require("jobq.web.html").format
local parts = require("jobq.web.parts")
local text = require("jobq.util.text")

local story = {}

local MAX_LINES_SHOWN = 200
local COLUMNS =
  { { "Attempt", "number" }, { "Outcome", "short" }, { "Ended", "time" }, { "Worker" }, { "Error", "wide" } }

---@param tags string[]
function story.tags(tags)
  local links = {}
  for i, tag in ipairs(tags) do
    links[i] = { i > 1 and ", ", parts.link({ tag = tag }, parts.name(tag)) }
  end
  return links
end

---@param runs jobq.PastRun[]
---@param now number
function story.history(runs, now)
  local rows = {}
  for i, run in ipairs(runs) do
    local step = run.step and parts.note({ "in the step ", parts.name(run.step), ": " }) or false
    rows[i] = {
      key = ("%.0f"):format(run.ended_at * 1e6),
      run.attempt,
      parts.badge(run.outcome, run.outcome == "interrupted" and "delayed" or "dead"),
      parts.time(run.ended_at, now),
      parts.name(run.worker),
      { step, h('<code class="error">%s</code>', run.error) },
    }
  end
  return parts.table(COLUMNS, rows, "")
end

---@param lines jobq.LogLine[]
function story.log(lines)
  local shown = {}
  for i = math.max(#lines - MAX_LINES_SHOWN, 0) + 1, #lines do
    local line = lines[i]
    local time = os.date("!%H:%M:%S", math.floor(line.at))
    shown[#shown + 1] = h("<small>%s #%s</small> %s\n", time, line.attempt, line.message)
  end
  local rest = ("The last %d of %s. jobq log prints them all."):format(#shown, text.count(#lines))
  return { h('<pre class="card log">%s</pre>', shown), #shown < #lines and parts.note(rest) }
end

return story
