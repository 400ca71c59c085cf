-- All the children of a job, in pages.
local h = require("jobq.web.html").format
local http = require("jobq.web.http")
local pager = require("jobq.web.pager")
local parts = require("jobq.web.parts")
local text = require("jobq.util.text")
local workflow = require("jobq.web.workflow")

local NO_RECORD = " One that is done has a page only if it has the option keep."

---@param visit jobq.Visit
---@param queue any
---@return jobq.Page
return function(visit, queue)
  local query = visit.query
  local id = visit.query.of or ""
  local records, cursor = http.must(queue:children(id, { cursor = query.cursor, limit = pager.SIZE }))
  local body = {
    parts.heading({ "Children of ", h('<span class="id">%s</span>', id) }),
    h(
      '<p class="summary" id="summary">%s%s</p>',
      parts.link({ queue = queue.name, id = id }, "← The parent"),
      parts.note(NO_RECORD)
    ),
    parts.section("list", workflow.table(records, "No children.")),
    pager.follow(query, { shown = #records, cursor = cursor }),
  }
  return { title = text.clip(id, 40), body = body }
end
