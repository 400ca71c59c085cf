-- All the children of a job, or those in one state, in pages.
local children = require("jobq.inspect.children")
local copies = require("jobq.inspect.copies")
local h = require("jobq.web.html").format
local http = require("jobq.web.http")
local pager = require("jobq.web.pager")
local parts = require("jobq.web.parts")
local text = require("jobq.util.text")
local workflow = require("jobq.web.workflow")

--- The copy whose children q:children gives.
---@param queue any
---@param id string
---@return jobq.Copy?
local function find_parent(queue, id)
  local all = http.must(copies.of(queue, id))
  for _, job in ipairs(all) do
    if job.children and (job == all[1] or copies.LIVE[job.state]) then
      return job
    end
  end
end

---@param query table<string, string>
local function state_tabs(query)
  local all = { queue = query.queue, view = "children", of = query.of }
  local tabs = { { query = all, label = "all", current = not query.state } }
  for _, state in ipairs(copies.STATES) do
    table.insert(tabs, { query = http.amend(all, { state = state }), label = state, current = query.state == state })
  end
  return parts.tabs("tabs", tabs)
end

---@param visit jobq.Visit
---@param queue any
---@return jobq.Page
return function(visit, queue)
  local query, id = visit.query, visit.query.of or ""
  local records, cursor = pager.read(function(from, limit)
    if query.state then
      return children.in_state(queue, id, query.state, { cursor = from, limit = limit })
    end
    return children.page(queue, id, { cursor = from, limit = limit })
  end, query.cursor)
  local parent = find_parent(queue, id)
  local counts = parent and parent.children
  local if_empty = (cursor or query.cursor) and "No such children on this page."
    or query.state and ("No child is %s."):format(query.state)
    or "No children."
  local back = parts.link(parts.job_query(queue.name, parent or { id = id }), "← The parent")
  local body = {
    parts.heading({ "Children of ", h('<span class="id">%s</span>', id) }),
    h('<p class="summary" id="summary">%s%s</p>', back, counts and parts.note(workflow.counts(counts))),
    state_tabs(query),
    parts.section("list", workflow.table(visit, records, if_empty)),
    pager.follow(
      query,
      { shown = #records, total = not query.state and counts and counts.total or nil, cursor = cursor }
    ),
  }
  return { title = text.label(id, 40), body = body }
end
