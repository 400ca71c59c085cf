-- The frame around every page.
local html = require("jobq.web.html")
local http = require("jobq.web.http")

local h = html.format

local DOCUMENT = [[
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>%s · jobq</title>
<link rel="icon" href="%s">
<link rel="stylesheet" href="%s">
<script src="%s"></script>
</head>
<body data-page="%s">
<header>
  <a class="brand" href="%s"><img src="%s" alt="" width="24" height="24">jobq</a>
  <nav>%s</nav>
  <form role="search">
    <input type="search" name="id" placeholder="Find by id or tag" aria-label="Id or tag" required>
  </form>
</header>
<main>%s</main>
%s</body>
</html>
]]
local FOOTER = [[
<footer><span id="restriction" data-if-refused="%s">%s</span><span id="updated"></span></footer>
<aside>
  <p id="stale" class="notice dead" role="alert"></p>
  <p id="paused" class="notice delayed" role="status"></p>
  <p id="notice" class="notice done" role="status">%s</p>
</aside>
]]
local SECTIONS = { { "Queues" }, { "Workers", "workers" }, { "Schedules", "schedules" }, { "Limiters", "limiters" } }

---@class jobq.Page
---@field title? string
---@field body? any
---@field section? string
---@field status? integer
---@field static? boolean page.js does not renew it
---@field notice? any what the last action did
---@field restriction? string why it has no buttons
---@field if_refused? string the restriction, if page.js finds that the viewer may not write
---@field redirect? string a link to go to instead
---@field json? string a document to send instead

---@param page jobq.Page
---@return string
return function(page)
  local nav = {}
  local icon = http.asset_link("icon.svg")
  for i, section in ipairs(SECTIONS) do
    local current = section[1] == (page.section or "Queues") and "page" or "false"
    nav[i] = h('<a href="%s" aria-current="%s">%s</a>', http.link({ view = section[2] }), current, section[1])
  end
  local style = http.asset_link("page.css")
  local script = http.asset_link("page.js")
  local footer = h(FOOTER, page.if_refused, page.restriction, page.notice)
  local kind = page.static and "static" or "live"
  return html.render(h(DOCUMENT, page.title, icon, style, script, kind, http.link({}), icon, nav, page.body, footer))
end
