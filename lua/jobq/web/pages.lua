-- Which page a query string asks for.
local h = require("jobq.web.html").format
local http = require("jobq.web.http")
local job = require("jobq.web.job")
local overview = require("jobq.web.overview")
local parts = require("jobq.web.parts")
local queue = require("jobq.web.queue")

local pages = {}

local TITLES = { [400] = "Bad request", [403] = "Not allowed", [404] = "Not found", [409] = "Not possible now" }

---@param visit jobq.Visit
---@return jobq.Page
function pages.render(visit)
  local query = visit.query
  if query.queue then
    local page = query.id and job.show or query.view == "errors" and queue.errors or queue.jobs
    return page(visit, queue.named(visit))
  elseif query.id then
    return job.find(visit)
  end
  local page = overview[query.view or "queues"] or http.refuse(404, "There is no such page.")
  return page(visit)
end

---@param refusal jobq.Refusal
---@param repeatable boolean the request changes nothing
---@return jobq.Page
function pages.refusal(refusal, repeatable)
  local title = TITLES[refusal.status] or "Trouble with Redis"
  local body = { parts.heading(title), h('<p class="card empty" id="problem">%s</p>', refusal.message) }
  return { title = title, body = body, refresh = repeatable and refusal.status == 503 and "whole" or nil }
end

return pages
