-- One copy of a job.
local clock = require("jobq.inspect.clock")
local copies = require("jobq.inspect.copies")
local h = require("jobq.web.html").format
local http = require("jobq.web.http")
local json = require("jobq.util.json")
local parts = require("jobq.web.parts")
local reasons = require("jobq.inspect.reasons")
local story = require("jobq.web.story")
local text = require("jobq.util.text")
local timeline = require("jobq.inspect.timeline")
local values = require("jobq.web.values")
local workflow = require("jobq.web.workflow")

local MAX_SHOWN_BYTES = 32 * 1024
local VALUES = { args = "Arguments", progress = "Progress", result = "Result", meta = "Meta" }
local DURATIONS = {
  backoff = true,
  backoff_max = true,
  timeout = true,
  keep = true,
  dedup = true,
  delay = true,
  expires = true,
  deadline = true,
  debounce = true,
  debounce_max = true,
}
local SIGNAL_FIELDS = '<select name="signal" aria-label="Signal">%s</select>'
  .. '<input name="value" placeholder="Its value as JSON, or nothing" aria-label="Value" autocomplete="off">'
local OMITTED = "Not shown: Redis does not send it, perhaps because of its client-output-buffer-limit."
local NO_RECORD = " One that has ended leaves a record only if it is dead or has the option keep."
local GONE = "This job has run, unless it was cancelled, expired or deleted."
local STOPPING = "This job was asked to stop, and is still running. It stops when its handler returns, "
  .. "and its outcome will be discarded."

--- The copy that a link was made for. A link that names no copy opens the newest, in its state if it names one.
--- A child's link opens the copy that has made it.
---@param all jobq.Copy[]
---@param query table<string, string>
---@return jobq.Copy?
local function choose(all, query)
  local chosen
  for _, job in ipairs(all) do
    local is_meant = not query.child or copies.is_parent_of(job, query.child) or job.state == "done"
    if is_meant and (not query.copy or parts.copy_key(job) == query.copy) then
      chosen = job.state == query.state and job or chosen or job
    end
  end
  return chosen
end

---@param title string
---@param content any
local function block(title, content)
  return h('<section data-key="%s"><h2>%s</h2>%s</section>', title, title, content)
end

---@param title string
---@param content? string
---@param class? string
local function text_block(title, content, class)
  return content and block(title, h('<pre class="card %s">%s</pre>', class, text.clip(content, MAX_SHOWN_BYTES)))
    or false
end

---@param queue string
---@param job jobq.Copy
---@param field string
local function value_block(queue, job, field)
  if job.omitted and job.omitted[field] then
    return block(VALUES[field], parts.empty(OMITTED))
  elseif type(job[field]) == "nil" then
    return false
  end
  local shown, cut = values.block(job[field], MAX_SHOWN_BYTES)
  local whole = parts.link(http.amend(parts.job_query(queue, job), { whole = field }), "Open the whole value as JSON")
  return block(VALUES[field], { h('<pre class="card">%s</pre>', shown), cut and parts.note({ "Cut short. ", whole }) })
end

--- A float that LuaJIT shows verbatim is a userdata.
---@param value any
---@return number?
local function to_number(value)
  return type(value) ~= "string" and tonumber(tostring(value)) or nil
end

--- Only `{done, total}` is a bar, since a lone 1 may be the first page as well as the whole.
---@param queue string
---@param job jobq.Copy
local function progress_block(queue, job)
  local given = type(job.progress) == "table" and job.progress or {}
  local done, total = to_number(given.done or not given[3] and given[1]), to_number(given.total or given[2])
  if done and total and done >= 0 and done <= total and total > 0 and total < math.huge then
    local words = ("%s of %s, %s"):format(done, total, text.percent(done / total))
    return block("Progress", h('<p class="card bar"><progress value="%s"></progress>%s</p>', done / total, words))
  end
  return value_block(queue, job, "progress")
end

---@param name string
---@param value any
---@param now number
local function option(name, value, now)
  if type(value) == "table" then
    local items = {}
    for i, item in ipairs(value) do
      items[i] = { i > 1 and ", ", option(name, item, now) }
    end
    return items
  end
  local number = to_number(value)
  if value == math.huge then
    return "no limit"
  elseif number and name == "at" then
    return parts.time(number, now)
  end
  return number and DURATIONS[name] and text.exact_duration(number) or parts.name(tostring(value))
end

---@param job jobq.Copy
---@param now number
local function options_block(job, now)
  local facts = {}
  for name, value in pairs(job.opts or {}) do
    facts[#facts + 1] = { name, option(name, value, now) }
  end
  table.sort(facts, function(a, b)
    return a[1] < b[1]
  end)
  return facts[1] and block("Options", parts.facts(facts)) or false
end

---@param queue string
---@param job jobq.Copy
---@param now number
---@param shown {children: any, timeline: any} what the page shows of those
local function details(queue, job, now, shown)
  return {
    parts.facts({
      { "Name", job.name and h('<span class="name">%s</span>', job.name) },
      { "Queue", parts.link({ queue = queue, state = job.state }, queue) },
      { "Group", job.group and parts.group_link(queue, job.group) },
      { "Parent", job.parent and workflow.parent_link(job) },
      { "Tags", job.tags and story.tags(job.tags) },
      { "Attempts", job.attempt },
      { "Enqueued", parts.time(job.enqueued_at, now) },
      { "Due", job.state == "delayed" and parts.time(job.run_at, now) },
      { "Ended", parts.time(job.ended_at, now) },
      { "Worker", job.worker },
    }),
    progress_block(queue, job),
    text_block(job.state == "dead" and "Error" or "Last error", job.error, "error"),
    block("Timeline", shown.timeline),
    shown.children and block("Children", shown.children) or false,
    job.log[1] and block("Log", story.log(job.log)) or false,
    value_block(queue, job, "args"),
    value_block(queue, job, "result"),
    value_block(queue, job, "meta"),
    options_block(job, now),
    text_block("Traceback", job.traceback),
  }
end

---@param queue string
---@param others jobq.Copy[]
local function other_copies(queue, others)
  local links = {}
  for i, job in ipairs(others) do
    links[i] = { i > 1 and ", ", parts.link(parts.job_query(queue, job), job.state) }
  end
  return links[1] and h('<span id="copies">Other copies of this id: %s</span>', links) or false
end

---@param visit jobq.Visit
---@param job jobq.Copy
---@param others jobq.Copy[]
local function button(visit, job, others)
  local queue, has_live_copy = visit.query.queue, false
  local target = parts.job_query(queue, job)
  for _, other in ipairs(others) do
    has_live_copy = has_live_copy or copies.LIVE[other.state]
  end
  if job.state == "dead" and has_live_copy then
    return visit.token and parts.note("It can be retried once its live copy has ended.")
  elseif job.state == "dead" and job.undos then
    return visit.token and parts.note("It has been undone, so it cannot be retried.")
  elseif job.state == "dead" then
    return parts.button(visit, { action = "retry", label = "Retry", target = target, back = target })
  elseif copies.LIVE[job.state] and not job.stopping then
    local options = { back = { queue = queue, state = job.state }, has_live_copy = has_live_copy }
    return {
      job.state == "delayed" and parts.promote_button(visit, job, target),
      parts.cancel_button(visit, job, options),
    }
  end
end

--- The form that sends one of the signals which a job waits for. A name may have any bytes, so it is escaped.
---@param visit jobq.Visit
---@param job jobq.Copy
local function signal_form(visit, job)
  local choices = {}
  for i, name in ipairs(job.signals or {}) do
    choices[i] = h('<option value="%s">%s</option>', ngx.escape_uri(name), text.label(name, 80))
  end
  return choices[1]
    and parts.button(visit, {
      action = "signal",
      label = "Send signal",
      target = parts.job_query(visit.query.queue, job),
      question = "Send this signal? Every job of the queue that waits for it goes on.",
      fields = h(SIGNAL_FIELDS, choices),
    })
end

--- Why a live job is not running, with links to the jobs that hold it up in turn.
---@param queue any
---@param job jobq.Copy
---@param all jobq.Copy[]
---@return any
local function reason_of(queue, job, all)
  local links = http.must(reasons.of_copy(queue, job, all))
  local shown = { links[1] and links[1].message }
  for i = 2, #links do
    local link = links[i]
    table.insert(shown, h("<br>%s: %s", parts.link({ queue = link.queue, id = link.id }, link.id), link.message))
  end
  return links[1] and shown
end

---@param visit jobq.Visit
---@param queue any
---@return jobq.Page
return function(visit, queue)
  local query, others = visit.query, {}
  local all = http.must(copies.of(queue, query.id))
  local job = choose(all, query)
  if job and VALUES[query.whole] then
    return { json = json.encode(job[query.whole], true) }
  end
  for _, copy in ipairs(all) do
    if copy ~= job then
      others[#others + 1] = copy
    end
  end
  local tab = query.state or job and job.state
  local back = parts.link({ queue = queue.name, state = tab }, { "← ", queue.name, tab and { ": ", tab, " jobs" } })
  local now = job and http.must(clock.read(queue)).now or 0
  local shown = {
    children = job and job.children and workflow.children(visit, queue, job, others),
    timeline = job and story.timeline(http.must(timeline(queue, job, not (job.ended_at and others[1]))), job, now),
  }
  local content = job and details(queue.name, job, now, shown)
    or parts.empty({ (query.copy or query.state or query.child) and GONE or "No job has this id.", NO_RECORD })
  local reason = job and reason_of(queue, job, all)
  local body = {
    parts.heading(
      { h('<span class="id">%s</span>', query.id), job and parts.state(job) },
      job and button(visit, job, others)
    ),
    h('<p class="summary" id="summary">%s%s</p>', back, other_copies(queue.name, others)),
    job and job.stopping and h('<p class="warning" id="stopping">%s</p>', STOPPING) or false,
    h('<p id="reason">%s</p>', reason),
    h('<div id="signal">%s</div>', job and job.state == "blocked" and signal_form(visit, job)),
    h('<div id="job">%s</div>', content),
  }
  return { title = text.label(query.id, 40), body = body, status = (job or query.did) and 200 or 404 }
end
