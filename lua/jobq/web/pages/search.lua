-- Finding a job by its id, in every queue. A text that is no job's id may be a tag.
local copies = require("jobq.inspect.copies")
local h = require("jobq.web.html").format
local http = require("jobq.web.http")
local parts = require("jobq.web.parts")
local text = require("jobq.util.text")

local MISSING =
  "No job has this id or tag. One that has ended leaves a record only if it is dead or has the option keep."

---@param visit jobq.Visit
---@return jobq.Page
return function(visit)
  local id, rows = visit.query.id, {}
  local found = http.must(copies.search(visit.client, id))
  for i, entry in ipairs(found) do
    local queue, job = entry.queue, entry.value[1]
    rows[i] =
      { key = queue, parts.job_link(queue, job), parts.queue_link(queue), parts.name(job.name), parts.state(job) }
  end
  local trimmed = not rows[1] and id:match("^%s*(.*%S)")
  local is_complete = not found.failures[1]
  local is_tag = (visit.client:tagged(id):list({ limit = 1 }) or {})[1]
  if is_tag and not rows[1] then
    return { redirect = http.link({ tag = id }) }
  elseif trimmed and trimmed ~= id then
    return { redirect = http.link({ id = trimmed }) }
  elseif #rows == 1 and is_complete and not is_tag then
    return { redirect = http.link({ queue = found[1].queue, id = id }) }
  end
  local columns = { { "Job" }, { "Queue" }, { "Name" }, { "State", "short" } }
  local list = parts.table(columns, rows, is_complete and MISSING or "It is in none of the queues that could be read.")
  local body =
    { parts.heading(h('<span class="id">%s</span>', id)), parts.section("list", list), parts.unread(found.failures) }
  table.insert(body, is_tag and parts.note(parts.link({ tag = id }, "This is also a tag.")) or false)
  return { title = text.clip(id, 40), body = body, status = rows[1] and 200 or is_complete and 404 or 503 }
end
