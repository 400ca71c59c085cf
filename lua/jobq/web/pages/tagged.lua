-- The jobs that have one tag, in every queue.
local h = require("jobq.web.html").format
local http = require("jobq.web.http")
local parts = require("jobq.web.parts")
local text = require("jobq.util.text")

local PAGE = 100
local COLUMNS = { { "Job" }, { "Queue" }, { "Name" }, { "State", "short" }, { "Arguments", "wide" } }
local MISSING = "No job has this tag. One that has ended leaves a record only if it is dead or has the option keep."

---@param visit jobq.Visit
---@return jobq.Page
return function(visit)
  local tag, rows = visit.query.tag, {}
  local jobs, cursor = http.must(visit.client:tagged(tag):list({ cursor = visit.query.cursor, limit = PAGE }))
  for i, job in ipairs(jobs) do
    local link, queue = parts.job_link(job.queue, job), parts.queue_link(job.queue)
    rows[i] = { key = job.queue .. job.id .. tostring(parts.copy_key(job)), link, queue }
    table.move({ parts.name(job.name), parts.state(job), parts.arguments(job) }, 1, 3, 3, rows[i])
  end
  local more = cursor
    and h('<nav class="pager" id="pager">%s</nav>', parts.link({ tag = tag, cursor = cursor }, "Next"))
  local heading = parts.heading({ "Tagged ", h('<span class="id">%s</span>', tag) })
  local body = { heading, parts.section("list", parts.table(COLUMNS, rows, MISSING)), more or false }
  return { title = text.clip(tag, 40), body = body }
end
