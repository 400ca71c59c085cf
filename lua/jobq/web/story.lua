-- The parts of a job's page that show its tags, its timeline and its log.
local h = require("jobq.web.html").format
local json = require("jobq.util.json")
local parts = require("jobq.web.parts")
local text = require("jobq.util.text")

local story = {}

local MAX_LINES_SHOWN, MAX_VALUE_BYTES = 200, 300
local COLUMNS = { { "What" }, { "Kind", "short" }, { "State", "short" }, { "When", "time" }, { "Details", "wide" } }
-- stylua: ignore
local TONES = {
  failed = "dead", crashed = "dead", lost = "dead", timeout = "dead", interrupted = "delayed", waiting = "blocked",
  enqueued = "waiting",
}

---@param tags string[]
function story.tags(tags)
  local links = {}
  for i, tag in ipairs(tags) do
    links[i] = { i > 1 and ", ", parts.link({ tag = tag }, parts.name(tag)) }
  end
  return links
end

---@param run jobq.PastRun
local function run_details(run)
  local place =
    { run.step and { "in the step ", parts.name(run.step), " " } or false, run.worker and { "on ", run.worker } }
  return { run.error and h('<code class="error">%s</code>', run.error) or false, h("<small>%s</small>", place) }
end

---@param moment jobq.Moment
---@param job jobq.Record
local function checkpoint_details(moment, job)
  local entry, undo = assert(moment.checkpoint), moment.undo
  if entry.kind == "receive" and entry.state == "waiting" then
    return { "for ", parts.name(table.concat(job.signals or {}, ", ")) }
  end
  local value = type(entry.value) ~= "nil" and (entry.signal and entry.signal .. ": " or "") .. json.encode(entry.value)
  local has_job = undo and (undo.state == "enqueued" or undo.state == "dead") -- Others leave no record by default.
  return {
    value and h('<code class="value">%s</code>', text.clip(value, MAX_VALUE_BYTES)) or false,
    undo and has_job and h("<small>%s</small>", parts.job_link(undo.queue, { id = undo.id })),
  }
end

---@param moments jobq.Moment[]|{left_out: integer}
---@param job jobq.Record
---@param now number
function story.timeline(moments, job, now)
  local rows = {}
  for i, moment in ipairs(moments) do
    local run, entry, row = moment.run, moment.checkpoint, { key = moment.state, "The job", "" }
    if run then
      row = { key = ("%.0f"):format(run.ended_at * 1e6), "Attempt " .. run.attempt, "run", [5] = run_details(run) }
    elseif entry then
      row = { key = "#" .. entry.number, parts.name(entry.key), entry.kind, [5] = checkpoint_details(moment, job) }
    end
    row[3] = parts.badge(moment.state, TONES[moment.state])
    row[4] = parts.time(moment.at, now)
    rows[i] = row
  end
  local cut = moments.left_out > 0
    and ("Its first %s are left out."):format(text.counted(moments.left_out, "checkpoint"))
  return { parts.table(COLUMNS, rows, ""), cut and parts.note(cut) }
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
