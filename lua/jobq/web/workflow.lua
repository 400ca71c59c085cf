-- The parts of a job's page that show its steps, its parent and its children.
local copies = require("jobq.inspect.copies")
local h = require("jobq.web.html").format
local must = require("jobq.web.http").must
local parts = require("jobq.web.parts")
local text = require("jobq.util.text")

local workflow = {}

local MAX_STEPS_SHOWN = 50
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

---@param job jobq.Record
function workflow.steps(job)
  local items = {}
  local first = math.max(#job.steps - MAX_STEPS_SHOWN, 0) + 1
  for i = first, #job.steps do
    items[#items + 1] = h('<li data-key="%s">%s</li>', i, parts.name(job.steps[i]))
  end
  local cut = first > 1 and parts.note(("The last %d of %s."):format(MAX_STEPS_SHOWN, text.count(#job.steps)))
  return { h('<ol class="card steps" start="%s">%s</ol>', first, items), cut }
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
