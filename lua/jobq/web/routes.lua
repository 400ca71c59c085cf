-- Which page a query string asks for. A new page is a file in pages/, and an entry here.
local errors = require("jobq.web.pages.errors")
local groups = require("jobq.web.pages.groups")
local h = require("jobq.web.html").format
local http = require("jobq.web.http")
local parts = require("jobq.web.parts")
local queue_page = require("jobq.web.pages.queue")

local routes = {}

local job = require("jobq.web.pages.job")
local search = require("jobq.web.pages.search")
local tagged = require("jobq.web.pages.tagged")
local VIEWS = {
  queues = require("jobq.web.pages.queues"),
  workers = require("jobq.web.pages.workers"),
  schedules = require("jobq.web.pages.schedules"),
  limiters = require("jobq.web.pages.limiters"),
}
local QUEUE_VIEWS = {
  jobs = require("jobq.web.pages.jobs"),
  errors = errors.groups,
  cause = errors.group,
  names = require("jobq.web.pages.names"),
  groups = groups.list,
  group = groups.one,
  children = require("jobq.web.pages.child_list"),
}
local TITLES = { [400] = "Bad request", [403] = "Not allowed", [404] = "Not found", [409] = "Not possible now" }

---@param visit jobq.Visit
---@return jobq.Page
function routes.render(visit)
  local query = visit.query
  http.keep("span", query.span)
  local page = query.id and search or query.tag and tagged or VIEWS[query.view or "queues"]
  if query.queue then
    page = query.id and job or QUEUE_VIEWS[query.view or "jobs"]
  end
  if not page then
    http.refuse(404, "There is no such page.")
  end
  return page(visit, query.queue and queue_page.named(visit))
end

---@param visit jobq.Visit
---@param refusal jobq.Refusal
---@return jobq.Page
function routes.refusal(visit, refusal)
  local title = TITLES[refusal.status] or "Trouble with Redis"
  local is_change = ngx.req.get_method() == "POST"
  local body = {
    parts.heading(title, is_change and parts.link(http.decode(visit.query.back), "← Back")),
    h('<p class="card empty" id="problem">%s</p>', refusal.message),
  }
  return { title = title, body = body, static = is_change }
end

return routes
