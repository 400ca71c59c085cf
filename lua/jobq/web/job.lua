-- A job's page, and finding it by id.
local h = require("jobq.web.html").format
local http = require("jobq.web.http")
local parts = require("jobq.web.parts")
local text = require("jobq.web.text")

local page = {}

local MAX_ID_BYTES = 512
local MAX_SHOWN_BYTES = 32 * 1024
local LIVE = { waiting = true, delayed = true, running = true }
local MISSING = "No job has this id. One that has ended leaves a record only if it is dead or has the option keep."

---@param title string
---@param content? string
---@param class? string
local function block(title, content, class)
  return content and h('<h2>%s</h2><pre class="card %s">%s</pre>', title, class, content) or false
end

---@param title string
---@param value any
local function value_block(title, value)
  return type(value) ~= "nil" and block(title, text.value(value, MAX_SHOWN_BYTES, true))
end

---@param progress any
local function progress_block(progress)
  if type(progress) == "number" and progress > 0 and progress < 1 then
    local bar = '<h2>Progress</h2><p class="card bar"><progress value="%s"></progress>%s</p>'
    return h(bar, progress, ("%.0f %%"):format(progress * 100))
  end
  return value_block("Progress", progress)
end

---@param queue string
---@param job jobq.Record
local function details(queue, job)
  return {
    parts.facts({
      { "Name", job.name },
      { "Queue", parts.link({ queue = queue, state = job.state }, queue) },
      { "Attempts", job.attempt },
      { "Enqueued", parts.time(job.enqueued_at) },
      { "Due", job.state == "delayed" and parts.time(job.run_at) },
      { "Ended", parts.time(job.ended_at) },
      { "Worker", job.worker },
    }),
    progress_block(job.progress),
    block(
      job.state == "dead" and "Error" or "Last error",
      job.error and text.clip(job.error, MAX_SHOWN_BYTES),
      "error"
    ),
    value_block("Arguments", job.args),
    value_block("Result", job.result),
    block("Traceback", job.traceback and text.clip(job.traceback, MAX_SHOWN_BYTES)),
  }
end

---@param visit jobq.Visit
---@param queue any
---@return jobq.Page
function page.show(visit, queue)
  local id = visit.query.id
  local job, message, code = queue:get(id)
  local title, target = h('<span class="id">%s</span>', id), { queue = queue.name, id = id }
  local heading, content =
    parts.heading(title, parts.queue_link(queue.name)), h('<p class="card empty">%s</p>', MISSING)
  if code ~= "not_found" then
    http.must(job, message, code)
    local button = job.state == "dead" and parts.button(visit, "retry", target, "Retry")
      or LIVE[job.state] and parts.button(visit, "cancel", target, "Cancel job", "Cancel this job?")
    heading, content = parts.heading({ title, parts.badge(job.state) }, button), details(queue.name, job)
  end
  local body = { heading, parts.live("job", content) }
  return { title = text.clip(id, 40), body = body, status = job and 200 or 404, refresh = "parts" }
end

---@param visit jobq.Visit
---@return jobq.Page
function page.find(visit)
  local id, rows, found_in = visit.query.id, {}, nil
  for _, name in ipairs((http.must(visit.client:queues()))) do
    local job, message, code = visit.client:queue(name):get(id)
    if code ~= "not_found" and code ~= "redis" then
      http.must(job, message, code)
      rows[#rows + 1], found_in =
        { parts.job_link(name, id), parts.queue_link(name), job.name, parts.badge(job.state) }, name
    end
  end
  local trimmed = not rows[1] and #id <= MAX_ID_BYTES and id:match("^%s*(.*%S)")
  if trimmed and trimmed ~= id then
    return { redirect = http.link({ id = trimmed }) }
  elseif #rows == 1 then
    return { redirect = http.link({ queue = found_in, id = id }) }
  end
  local list = parts.table({ "Job", "Queue", "Name", "State" }, rows, MISSING)
  local body = { parts.heading(h('<span class="id">%s</span>', id)), list }
  return { title = text.clip(id, 40), body = body, status = rows[1] and 200 or 404 }
end

return page
