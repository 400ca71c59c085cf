-- The parts of a job's page that show its checkpoints, its undos, its parent and its children.
local checkpoints = require("jobq.inspect.checkpoints")
local copies = require("jobq.inspect.copies")
local h = require("jobq.web.html").format
local json = require("jobq.util.json")
local must = require("jobq.web.http").must
local parts = require("jobq.web.parts")
local text = require("jobq.util.text")

local workflow = {}

local MAX_STEPS_SHOWN, MAX_VALUE_BYTES = 50, 300
local STEP_COLUMNS = { { "Key" }, { "Kind", "short" }, { "State", "short" }, { "Ended", "short" }, { "Value", "wide" } }
local UNDO_COLUMNS = { { "Key" }, { "Job", "wide" }, { "Queue" }, { "State", "short" } }
local COLOURS = { failed = "dead", lost = "dead", timeout = "expired", waiting = "blocked", enqueued = "waiting" }
local COLUMNS = { { "Child", "wide" }, { "Queue" }, { "State", "short" } }

---@param job {queue: string, id: string}
function workflow.link(job)
  return parts.job_link(job.queue, { id = job.id })
end

---@param counts {total: integer, done: integer, failed: integer}
---@return string
function workflow.counts(counts)
  local failed = counts.failed > 0 and ", " .. text.count(counts.failed) .. " failed" or ""
  return ("%s of %s done%s"):format(text.count(counts.done), text.count(counts.total), failed)
end

---@param records jobq.ChildRecord[]
---@param if_empty string
function workflow.table(records, if_empty)
  local rows = {}
  for i, child in ipairs(records) do
    local state = parts.badge(child.state, child.state == "lost" and "dead" or nil)
    rows[i] = { key = child.id, workflow.link(child), parts.queue_link(child.queue), state }
  end
  return parts.table(COLUMNS, rows, if_empty)
end

---@param queue any
---@param job jobq.Record
---@param others jobq.Record[] the other copies of its id
---@param now number
function workflow.steps(queue, job, others, now)
  local rows, count = {}, #job.checkpoints
  for i, step in ipairs(must(checkpoints.latest(queue, job, MAX_STEPS_SHOWN, not (job.ended_at and others[1])))) do
    local value = type(step.value) ~= "nil" and (step.signal and step.signal .. ": " or "") .. json.encode(step.value)
    rows[i] = {
      key = step.number,
      parts.name(step.key),
      step.kind,
      parts.badge(step.state, COLOURS[step.state]),
      parts.time(step.ended_at, now) or "",
      value and h("<code>%s</code>", text.clip(value, MAX_VALUE_BYTES)) or "",
    }
  end
  local cut = count > #rows and parts.note(("The last %d of %s."):format(#rows, text.count(count)))
  return { parts.table(STEP_COLUMNS, rows, ""), cut }
end

---@param job jobq.Record
function workflow.undos(job)
  local rows = {}
  for i = math.max(#job.undos - MAX_STEPS_SHOWN, 0) + 1, #job.undos do
    local undo = job.undos[i]
    local exists = undo.state ~= "registered" and undo.state ~= "pending"
    local id = exists and workflow.link(undo) or parts.name(undo.id)
    local state = parts.badge(undo.state, COLOURS[undo.state])
    rows[#rows + 1] = { key = undo.id, parts.name(undo.key), id, parts.queue_link(undo.queue), state }
  end
  return parts.table(UNDO_COLUMNS, rows, "")
end

--- Redis gives the children of an id's live or newest copy, so another copy shows only its counts.
---@param queue any
---@param job jobq.Record
---@param others jobq.Record[] the other copies of its id
function workflow.children(queue, job, others)
  local counts = assert(job.children)
  local template = '<p class="card bar"><progress value="%s" max="%s"></progress>%s</p>'
  local bar = h(template, counts.done, counts.total, workflow.counts(counts))
  if job.ended_at and others[1] then
    return bar
  end
  local unfinished = {}
  for _, child in ipairs(counts.done < counts.total and must(copies.unfinished_children(queue, job.id)) or {}) do
    if child.state ~= "done" then
      unfinished[#unfinished + 1] = child
    end
  end
  local all = parts.link({ queue = queue.name, view = "children", of = job.id }, "List all its children")
  return {
    bar,
    unfinished[1] and workflow.table(unfinished, "") or false,
    parts.note({ unfinished[1] and "These are some that have failed or have not ended. " or false, all }),
  }
end

return workflow
