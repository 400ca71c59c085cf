-- The parts of a job's page that show its parent and its children.
local children = require("jobq.inspect.children")
local copies = require("jobq.inspect.copies")
local h = require("jobq.web.html").format
local must = require("jobq.web.http").must
local parts = require("jobq.web.parts")
local text = require("jobq.util.text")

local workflow = {}

local COLUMNS = { { "Child" }, { "Name" }, { "Queue" }, { "State", "short" }, { "Error", "wide" } }

--- The parent's id may have a follow-up by now, so the link says whose parent is meant.
---@param job jobq.Record
function workflow.parent_link(job)
  local parent = assert(job.parent)
  return parts.link({ queue = parent.queue, id = parent.id, child = job.id }, text.label(parent.id, 64))
end

---@param counts {total: integer, done: integer, failed: integer}
---@return string
function workflow.counts(counts)
  local failed = counts.failed > 0 and ", " .. text.count(counts.failed) .. " failed" or ""
  return ("%s of %s done%s"):format(text.count(counts.done), text.count(counts.total), failed)
end

--- A child that has left no record has no page to link to.
---@param visit jobq.Visit
---@param records jobq.ShownChild[]
---@param if_empty string
function workflow.table(visit, records, if_empty)
  local rows, messages = {}, parts.errors(must(children.describe(visit.client, records)), "error")
  for i, child in ipairs(records) do
    rows[i] = {
      key = child.id,
      child.has_record and parts.job_link(child.queue, { id = child.id }) or h('<span class="id">%s</span>', child.id),
      parts.name(child.name),
      parts.queue_link(child.queue),
      parts.badge(child.state, child.state == "lost" and "dead" or nil),
      child.error and messages[i],
    }
  end
  return parts.table(COLUMNS, rows, if_empty)
end

--- Redis gives the children of an id's live or newest copy, so another copy shows only its counts.
---@param visit jobq.Visit
---@param queue any
---@param job jobq.Record
---@param others jobq.Record[] the other copies of its id
function workflow.children(visit, queue, job, others)
  local counts = assert(job.children)
  local template = '<p class="card bar"><progress value="%s" max="%s"></progress>%s</p>'
  local bar = h(template, counts.done, counts.total, workflow.counts(counts))
  if job.ended_at and others[1] then
    return { bar, parts.note("Its children and the values of its steps are hidden while its id has another copy.") }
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
    unfinished[1] and workflow.table(visit, unfinished, "") or false,
    parts.note({ unfinished[1] and "These are some that have failed or have not ended. " or false, all }),
  }
end

return workflow
