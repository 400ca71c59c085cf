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
<script defer src="%s"></script>
</head>
<body data-refresh="%s">
<header>
  <a class="brand" href="?"><img src="%s" alt="" width="24" height="24">jobq</a>
  <nav>%s</nav>
  <form role="search"><input type="search" name="id" placeholder="Find a job by id" aria-label="Job id" required></form>
</header>
<main><p id="stale" class="notice dead" role="alert" hidden></p>%s%s</main>
</body>
</html>
]]
local SECTIONS = { { "Queues" }, { "Workers", "workers" }, { "Schedules", "schedules" } }

---@class jobq.Page
---@field title? string
---@field body? any
---@field section? string
---@field status? integer
---@field refresh? "parts"|"whole" what page.js renews, if anything
---@field redirect? string

---@param page jobq.Page
---@param notice? string
---@return string
return function(page, notice)
  local nav, icon = {}, http.asset_link("icon.svg")
  for i, section in ipairs(SECTIONS) do
    local current = section[1] == (page.section or "Queues") and "page" or "false"
    nav[i] = h('<a href="%s" aria-current="%s">%s</a>', http.link({ view = section[2] }), current, section[1])
  end
  local style, script = http.asset_link("page.css"), http.asset_link("page.js")
  local said = notice and h('<p class="notice done" role="status">%s</p>', notice)
  return html.render(h(DOCUMENT, page.title, icon, style, script, page.refresh, icon, nav, said, page.body))
end
