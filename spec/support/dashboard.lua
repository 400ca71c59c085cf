-- The dashboard mounted in nginx, and a client that reads its pages and sends its forms as a browser would.
local Nginx = require("spec.support.nginx")
local merged = require("spec.support.merged")

local Dashboard = {}
Dashboard.__index = Dashboard

-- The header X-Role is "operator", or the one kind of access that is allowed.
local MOUNTS = {
  init = [[
    function app.is_operator(access)
      app.asked = access
      return ngx.var.http_x_role == "operator" or ngx.var.http_x_role == access or ngx.var.http_x_role and "truthy"
    end
    function app.mount(writable)
      require("jobq.web").serve({ client = client, authorize = app.is_operator, writable = writable })
    end
  ]],
  server = [[
    location /admin/jobs/ { content_by_lua_block { require("app").mount(true) } }
    location /look { content_by_lua_block { require("app").mount() } }
  ]],
}
local FORM = ' method="post" action="([^"]*)" data%-confirm="([^"]*)"><input [^>]*value="(%x+)">'
  .. '<input [^>]*value="(%x+)">.*<button name="action" value="'

--- The options are those of Nginx.start.
function Dashboard.start(lab, options)
  return setmetatable({ nginx = Nginx.start(lab, merged(MOUNTS, options or {})) }, Dashboard)
end

function Dashboard.unescaped(markup)
  local characters = { ["#39"] = "'", amp = "&", quot = '"', lt = "<", gt = ">" }
  return (markup:gsub("&(#?%w+);", characters))
end

--- Enqueues `{name, message, id?}` jobs, and lets each die with its message.
function Dashboard.bury(lab, jobs)
  for _, job in ipairs(jobs) do
    lab.buried = (lab.buried or 0) + 1
    assert(lab.q:enqueue(job[1], { why = job[2] }, { id = job.id or lab.buried, attempts = 1, dedup = 0 }))
  end
  lab:drain(function(args)
    error(args.why, 0)
  end)
end

--- `count` jobs for `bury`, each with its number in the place of the message's %d.
function Dashboard.failures(name, message, count)
  local jobs = {}
  for i = 1, count do
    jobs[i] = { name, message:format(i) }
  end
  return jobs
end

function Dashboard:request(target, options)
  options = options or {}
  options.headers = merged(options.headers or {}, { ["X-Role"] = options.role or "operator" })
  return self.nginx:request(target:find("^/") and target or "/admin/jobs/" .. target, options)
end

function Dashboard:page(target, status)
  local response = self:request(target)
  if response.status ~= (status or 200) then
    error(("%s gave %d\n%s\n%s"):format(target, response.status, response.body:sub(-900), self.nginx:complaints()), 2)
  end
  return response.body
end

function Dashboard:text(target, status)
  return Dashboard.unescaped((self:page(target, status):gsub("%b<>", " "):gsub("%s+", " ")))
end

--- The address of the first link whose content starts with a pattern.
function Dashboard:link(target, label, status)
  local address = self:page(target, status):match('href="([^"]*)"[^>]*>' .. label)
  return address and Dashboard.unescaped(address)
end

--- The form of a page's first button for an action, as the options of a request, with `to` and `question`.
--- With `in_address`, it is the first whose address has that text.
function Dashboard:form(target, action, label, in_address)
  local shown, to, question, token, once = self:request(target), nil, nil, nil, nil
  for form in shown.body:gmatch("<form.-</form>") do
    if not to and form:match('action="[^"]*' .. (in_address or "")) then
      to, question, token, once = form:match(FORM .. action .. '">' .. (label or ""))
    end
  end
  return {
    to = Dashboard.unescaped(assert(to, "the page has no such button")),
    question = Dashboard.unescaped(question),
    body = ("token=%s&once=%s&action=%s"):format(token, once, action),
    headers = { Cookie = shown.headers["set-cookie"]:match("^[^;]*"), Origin = "http://127.0.0.1:" .. self.nginx.port },
  }
end

--- Returns the address that the form leads to.
function Dashboard:send(form)
  local response = self:request(form.to, form)
  assert(response.status == 303, response.body .. self.nginx:complaints())
  return response.headers.location
end

function Dashboard:press(target, action)
  return self:send(self:form(target, action))
end

return Dashboard
