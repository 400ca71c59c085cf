-- A queue's groups, the fullest first, and one group with its jobs.
local figures = require("jobq.web.figures")
local group = require("jobq.inspect.group")
local h = require("jobq.web.html").format
local http = require("jobq.web.http")
local pager = require("jobq.web.pager")
local parts = require("jobq.web.parts")
local queue_page = require("jobq.web.pages.queue")
local reasons = require("jobq.inspect.reasons")
local text = require("jobq.util.text")

local must = http.must

local pages = {}

local SEARCHED = 10000 -- groups for one page
local SEARCH = '<form role="search" id="search"><input type="hidden" name="queue" value="%s">'
  .. '<input type="hidden" name="view" value="groups">%s'
  .. '<input type="search" name="filter" value="%s" placeholder="Find a group" aria-label="Group name"></form>'
local HEAD = '<div class="head"><div class="job">%s %s</div><small>%s</small></div>'
local UNFINISHED = "A page searches about %s groups, and Next goes on. A whole name is always found at once."
local KINDS = { { "all" }, { "paused", "paused" }, { "held up", "held" } }
local IS_KIND = { paused = true, held = true }
local JOB_COLUMNS = { { "Job" }, { "Name" }, { "State", "short" }, { "Arguments", "wide" }, { "Due", "time" } }

---@param queue any
---@param name string
---@return jobq.GroupState
local function state_of(queue, name)
  return (must(group.state((must(queue:group(name))))))
end

---@param state jobq.GroupState
local function badge(state)
  local label = state.paused and "paused"
    or state.throttled_for > 0 and "throttled"
    or state.held and state.running == 0 and "held up"
  return label and parts.badge(label, "delayed")
end

---@param visit jobq.Visit
---@param name string
---@param state jobq.GroupState
---@param label string with %s for the verb
local function switch(visit, name, state, label)
  local question = ("Stop workers from fetching jobs of the group %s?"):format(text.label(name, 80))
  local button = (state.paused or state.throttled_until) and { action = "resume_group", label = label:format("Resume") }
    or { action = "pause_group", label = label:format("Pause"), question = question }
  button.target = { queue = visit.query.queue, group = name }
  return parts.button(visit, button)
end

--- The job at a group's head, and why it waits if the group is stopped.
---@param queue any
---@param state jobq.GroupState
---@return any cell
---@return jobq.Copy? job if it is what stops the group
local function head(queue, state)
  if not state.head then
    return h(HEAD, "–")
  end
  local reason = must(reasons.of_head(queue, state))
  local job = reason.job
  local link = parts.job_link(queue.name, job or { id = state.head, state = "waiting" })
  local failure = job and job.error and parts.errors({ job }, "error")[1]
  local due = job and job.state == "delayed" and (" It is due in %s."):format(text.duration(job.run_at - state.now))
  return h(HEAD, link, failure, { reason.text or false, due }), job
end

--- The groups of a page. One whose whole name was searched for is first, however far down the list it is.
---@param queue any
---@param query table<string, string>
---@return {name: string, state: jobq.GroupState}[]
---@return string? cursor
local function find(queue, query)
  local wanted, only = (query.filter or ""):match("^%s*(.*%S)"), query.only
  local shown = {}
  local exact = wanted and not (query.cursor or only) and queue:group(wanted) and state_of(queue, wanted)
  if
    exact and (exact.waiting + exact.delayed + exact.blocked + exact.running > 0 or exact.paused or next(exact.own))
  then
    shown[1] = { name = wanted, state = exact }
  end
  local search = (wanted or only) and { text = wanted or "", reach = SEARCHED, only = only }
  local found, cursor = must(group.find(queue, query.cursor, pager.SIZE, search))
  for _, entry in ipairs(found) do
    if only or entry.name ~= wanted then
      shown[#shown + 1] = { name = entry.name, state = state_of(queue, entry.name) }
    end
  end
  return shown, cursor
end

---@param visit jobq.Visit
---@param queue any
---@return jobq.Page
function pages.list(visit, queue)
  local query, rows = visit.query, {}
  if query.only and not IS_KIND[query.only] then
    http.refuse(404, "There is no such kind of group.")
  end
  local shown, cursor = find(queue, query)
  for i, entry in ipairs(shown) do
    local state = entry.state
    rows[i] = {
      key = entry.name,
      { parts.group_link(queue.name, entry.name), badge(state) },
      text.count(state.waiting),
      figures.oldest(state),
      text.count(state.running),
      text.count(state.delayed),
      (head(queue, state)),
      switch(visit, entry.name, state, "%s"),
    }
  end
  local columns = {
    { "Group" },
    { "Waiting", "number" },
    { "Oldest", "number" },
    { "Running", "number" },
    { "Delayed", "number" },
    { "At its head", "wide" },
    visit.token and { "", "short" } or nil,
  }
  local is_search = (query.filter or ""):find("%S")
  local if_empty = (query.cursor or cursor) and "No groups on this page."
    or is_search and "No group's name has that in it."
    or query.only and "No group is " .. (query.only == "held" and "held up." or "paused.")
    or "No group has jobs, a pause or settings of its own."
  return queue_page.framed(visit, queue, "groups", function(stats)
    local kinds, total = {}, query.only and (stats[query.only .. "_groups"] or 0) or stats.groups
    for i, kind in ipairs(KINDS) do
      local to = { queue = queue.name, view = "groups", only = kind[2] }
      kinds[i] = { query = to, label = kind[1], current = query.only == kind[2] }
    end
    return {
      parts.tabs("kinds", kinds),
      h(SEARCH, queue.name, query.only and h('<input type="hidden" name="only" value="%s">', query.only), query.filter),
      parts.section("list", parts.table(columns, rows, if_empty)),
      pager.follow(query, { shown = #rows, total = not is_search and total or nil, cursor = cursor }),
      is_search and cursor and #rows < pager.SIZE and parts.note(UNFINISHED:format(text.count(SEARCHED))),
    }
  end)
end

---@param state jobq.GroupState
---@param at_head any
local function facts(state, at_head)
  local own = state.own --[[@as table]]
  return parts.facts({
    { "Waiting", text.count(state.waiting) },
    { "Oldest", figures.oldest(state) },
    { "Running", text.count(state.running) },
    { "Delayed", text.count(state.delayed) },
    { "Blocked", state.blocked > 0 and text.count(state.blocked) },
    { "rate", own.rate and text.rate(own.rate) },
    { "concurrency", own.concurrency and text.count(own.concurrency) },
    { "max_waiting", own.max_waiting and text.count(own.max_waiting) },
    { "weight", own.weight and text.count(own.weight) },
    { "At its head", at_head },
  })
end

---@param visit jobq.Visit
---@param queue any
---@return jobq.Page
function pages.one(visit, queue)
  local query, rows = visit.query, {}
  local named = must(queue:group(query.group or ""))
  local state = must(group.state(named))
  local at_head, stopper = head(queue, state)
  local listed, cursor = pager.read(function(from, limit)
    return group.page(named, { state = "all", cursor = from, limit = limit, verbatim = true })
  end, query.cursor)
  local jobs = { not query.cursor and stopper or nil } -- Redis lists it by its time, behind those that wait for it.
  for _, job in ipairs(listed) do
    local is_stopper = stopper and job.id == stopper.id and job.enqueued_at == stopper.enqueued_at
    jobs[#jobs + 1] = not is_stopper and job or nil
  end
  local controls = stopper
    and { stopper.state == "delayed" and parts.promote_button(visit, stopper), parts.cancel_button(visit, stopper) }
  return queue_page.framed(visit, queue, "groups", function(_, now)
    for i, job in ipairs(jobs) do
      rows[i] = {
        key = (parts.copy_key(job) or "") .. " " .. job.id,
        parts.job_link(queue.name, job),
        parts.name(job.name),
        parts.state(job),
        parts.arguments(job),
        parts.time(job.run_at, now),
      }
    end
    local title = '<div class="heading" id="group"><h2>Group <span class="id">%s</span> %s</h2>%s</div>'
    local if_empty = (query.cursor or cursor) and "No jobs on this page." or "No waiting, delayed or blocked jobs."
    return {
      h(title, named.name, badge(state), switch(visit, named.name, state, "%s group")),
      parts.section("facts", facts(state, { at_head, h('<div class="controls">%s</div>', controls) })),
      parts.section("list", parts.table(JOB_COLUMNS, rows, if_empty)),
      pager.follow(query, { shown = #jobs, total = state.waiting + state.delayed + state.blocked, cursor = cursor }),
    }
  end)
end

return pages
