-- The dashboard and /metrics, for any nginx location (docs/dashboard.md).
-- Pages are told apart by their query string and linked relatively, so nothing here knows where it is mounted.
-- luacheck: globals ngx
local actions = require("jobq.web.actions")
local check = require("jobq.util.check")
local csrf = require("jobq.web.csrf")
local http = require("jobq.web.http")
local layout = require("jobq.web.layout")
local metrics = require("jobq.metrics")
local permission = require("jobq.web.permission")
local routes = require("jobq.web.routes")

local web = {}

local CLIENT = {
  "a client from jobq.new",
  function(client)
    return getmetatable(client) == require("jobq.client").class
  end,
}
local OPTIONS = { client = CLIENT, authorize = check.callback, writable = check.boolean }

---@class jobq.Visit
---@field client any a jobq.Client
---@field query table<string, string>
---@field token? string for forms; there is none where nothing may be changed
---@field workers? table[] client:workers(), once the page has needed it

---@param client any
local function serve_metrics(client)
  local text, message = metrics.render(client)
  return http.send(text and 200 or 503, "text/plain; version=0.0.4", text or message .. "\n")
end

---@param visit jobq.Visit
---@param options {writable?: boolean}
local function serve_change(visit, options)
  local form = http.form()
  if not options.writable then
    http.refuse(403, permission.READ_ONLY)
  elseif not csrf.accepts(form.token) then
    http.refuse(403, "That form did not come from this dashboard. Reload the page, and try again.")
  end
  return http.redirect(actions.apply(visit, form))
end

---@param visit jobq.Visit
---@param options {writable?: boolean}
local function serve_page(visit, options)
  local answer = options.writable and permission.ask()
  local restriction = not answer and permission.READ_ONLY or answer == "refused" and permission.REFUSED or nil
  visit.token = not restriction and csrf.issue() or nil
  local page = routes.render(visit)
  if page.redirect then
    return http.redirect(page.redirect)
  elseif page.json then
    return http.send(200, "application/json", page.json)
  end
  page.notice = actions.notice(visit)
  page.restriction = restriction
  page.if_refused = answer == "unknown" and permission.REFUSED or nil
  return http.send(page.status or 200, "text/html", layout(page))
end

--- Answers the current request. Call it from content_by_lua.
---@param options jobq.api.DashboardOptions
function web.serve(options)
  local given = check.options(options, OPTIONS)
  check.value(given.client, CLIENT, "option 'client'")
  check.value(given.authorize, check.callback, "option 'authorize'")
  if not ngx or ngx.get_phase() ~= "content" then
    check.misuse("web.serve must be called from nginx's content_by_lua")
  elseif ngx.req.get_uri_args().access == "write" then
    return permission.answer(given.authorize)
  end
  local method = ngx.req.get_method()
  local access = method == "POST" and "write" or ngx.var.uri:find("/metrics$") and "metrics" or "read"
  if given.authorize(access) ~= true then
    return not ngx.headers_sent and http.send(403, "text/plain", "Forbidden\n")
  elseif access ~= "write" and method ~= "GET" and method ~= "HEAD" then
    ngx.header["Allow"] = "GET, HEAD, POST"
    return http.send(405, "text/plain", "Method not allowed\n")
  elseif access == "metrics" then
    return serve_metrics(given.client)
  end
  local visit = { client = given.client, query = http.query() }
  if access == "read" and visit.query.asset then
    return http.send_asset(visit.query.asset)
  end
  local refusal = http.attempt(access == "write" and serve_change or serve_page, visit, given)
  if refusal then
    return http.send(refusal.status, "text/html", layout(routes.refusal(visit, refusal)))
  end
end

return web
