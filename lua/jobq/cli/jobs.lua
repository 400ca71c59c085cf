-- The commands that look at jobs: show, list, find and errors.
local backoff = require("jobq.inspect.backoff")
local connection = require("jobq.cli.connection")
local copies = require("jobq.inspect.copies")
local errors = require("jobq.inspect.errors")
local excerpts = require("jobq.util.excerpt").distinct
local exit = require("jobq.cli.exit")
local group = require("jobq.inspect.group")
local groups = require("jobq.cli.groups")
local jobq = require("jobq")
local json = require("jobq.util.json")
local output = require("jobq.cli.output")
local overview = require("jobq.cli.overview")
local story = require("jobq.cli.story")
local tree = require("jobq.cli.tree")
local values = require("jobq.cli.values")
local workflow = require("jobq.cli.workflow")

local jobs = { show = {}, list = {}, find = {}, errors = {} }

local MAX_PAGE = 1000
local MAX_DELAYED = 100000 -- `errors` looks at this many of the soonest delayed jobs of a queue.

---@param list string[]
---@return string
local function joined(list)
  return table.concat(list, ", ")
end

local FIELDS = {
  { "id" },
  { "queue" },
  { "name" },
  { "group" },
  { "tags", joined },
  { "state" },
  { "reason" },
  { "attempt" },
  { "enqueued_at", output.time },
  { "run_at", output.time },
  { "ended_at", output.time },
  { "worker" },
  { "parent", tree.parent },
  { "steps", tree.steps },
  { "failed_step" },
  { "signals", joined },
  { "timeout_at", output.time },
  { "children", tree.counts },
  { "args", json.encode },
  { "meta", json.encode },
  { "opts", json.encode },
  { "progress", json.encode },
  { "result", json.encode },
  { "error" },
  { "traceback" },
}

--- A record as --json prints it.
---@param queue any nil if the record names its own
---@param job table
---@return table
function jobs.exported(queue, job)
  job.queue = queue and queue.name or job.queue
  job.args = job.args and json.object(job.args)
  if type(job.meta) == "table" and next(job.meta) == nil then
    job.meta = json.object(job.meta)
  end
  return job
end

--- A record as `show` prints it, with what q:explain says of a job that has not started.
---@param queue any
---@param job table
---@return table
local function explained(queue, job)
  if copies.LIVE[job.state] and job.state ~= "running" then
    local links, message, code = queue:explain(job.id)
    if code ~= "not_found" and exit.unless(links, message, code)[1] then -- It may have started or ended since.
      job.explain = links
      job.held_up = links[1].message
    end
  end
  workflow.add_values(queue, job)
  return jobs.exported(queue, job)
end

function jobs.show.describe(command)
  command:usage("Usage: jobq show [--json] [--tree] [<queue>] <id>\n       jobq show [--json] <queue> <id> <id>...")
  command:argument("id", "The job's id. Without a queue before it, every queue is searched."):args("+"):target("job")
  command:flag("--tree", "Also list its children, and theirs.")
  output.describe(command)
end

--- Prints what holds a job up, and then what holds that up in turn.
---@param links jobq.Link[]
local function print_links(links)
  for i, link in ipairs(links) do
    local subject = i > 1 and ("%s of queue %s: "):format(link.id, link.queue) or ""
    local ending = link.ends_at and (" This wait ends at %s."):format(output.time(link.ends_at)) or ""
    output.line("%-12s %s%s%s", i == 1 and "held_up" or "", subject, link.message, ending)
  end
end

---@param job table
local function print_job(job)
  for _, field in ipairs(FIELDS) do
    local label = field[1]
    local value = job[field[1]]
    local text = value ~= nil and (field[2] or tostring)(value)
    if text and (label == "error" or label == "traceback") then
      for line in text:gmatch("[^\n]+") do
        output.line("%-12s %s", label, (line:gsub("^\t", "  ")))
        label = ""
      end
    elseif text then
      output.write(("%-12s %s\n"):format(label, output.safe(text)))
    end
  end
  story.print_history(job)
  workflow.print(job)
  print_links(job.explain or {})
  if job.unhandled_since then
    output.line("%-12s it has had no handler since %s", "note", output.time(job.unhandled_since))
  end
  for part in pairs(job.omitted or {}) do
    output.line("%-12s not shown: it seems to be past Redis's client-output-buffer-limit", part)
  end
end

---@param args table
---@param options table
---@return integer status
local function show_many(args, options)
  local queue = connection.queue(options, table.remove(args.job, 1))
  local status = exit.OK
  local found = exit.unless(queue:get_many(args.job))
  for i, job in ipairs(found) do
    if not job then
      output.note("queue '%s' has no job '%s'", queue.name, args.job[i])
      status = exit.FAILURE
    elseif explained(queue, job) and not args.json then
      print_job(job)
      output.write(found[i + 1] == nil and "" or "\n")
    end
  end
  if args.json then
    output.json(found)
  end
  return status
end

function jobs.show.run(args, options)
  if args.job[3] and args.tree then
    exit.misuse("--tree is for one job")
  elseif args.job[3] then
    return show_many(args, options)
  end
  local job = explained(connection.find_job(options, args.job[2] and args.job[1], args.job[#args.job]))
  if args.json then
    job.tree = args.tree and tree.read(jobq.new(options), job)
    return output.json(job)
  end
  print_job(job)
  if args.tree then
    tree.print(jobq.new(options), job)
  end
end

function jobs.list.describe(command)
  command:argument("queue")
  command:argument("state", "The default is waiting."):args("?"):choices(copies.STATES)
  groups.describe_flag(command, "Only this group's jobs.")
  command:option("--limit", "At most this many jobs.", "50"):argname("<n>"):convert(values.whole(1))
  command:option("--cursor", "Go on where an earlier list stopped.")
  output.describe(command)
end

--- A group has an index of its jobs that wait. In another state, its jobs are picked from the queue's.
---@param queue any
---@param only any a group, or nil
---@param page table `state`, `cursor` and `limit`
---@return table[] jobs
---@return string? cursor
local function read_page(queue, only, page)
  if only and copies.LIVE[page.state] and page.state ~= "running" then
    return exit.unless(group.page(only, page))
  end
  local found, cursor = exit.unless(queue:list(page.state, { cursor = page.cursor, limit = page.limit }))
  local kept = {}
  for _, job in ipairs(found) do
    if not only or job.group == only.name then
      kept[#kept + 1] = job
    end
  end
  return kept, cursor
end

--- Returns the headings and rows of a list.
---@param state string
---@param listed table[]
---@return string[] headings
---@return table[] rows
local function job_table(state, listed)
  local time = copies.LIVE[state] and "RUN AT" or "ENDED AT"
  local headings, rows = { "ID", "NAME", ">ATTEMPT", time, state == "dead" and "ERROR" or "ARGS" }, {}
  local has_reasons = state == "delayed" or state == "blocked"
  if has_reasons then
    table.insert(headings, 5, "REASON")
  end
  if state == "delayed" then
    table.insert(headings, "LAST ERROR")
  end
  for i, job in ipairs(listed) do
    local detail = state == "dead" and (job.error or "") or json.encode(job.args)
    rows[i] = { job.id, job.name or "-", job.attempt, output.time(job.ended_at or job.run_at), output.clip(detail, 80) }
    if has_reasons then
      table.insert(rows[i], 5, job.reason)
    end
    if state == "delayed" then
      table.insert(rows[i], output.clip(job.error or "-", 80))
    end
  end
  return headings, rows
end

function jobs.list.run(args, options)
  local queue = connection.queue(options, args.queue)
  local state = args.state or "waiting"
  local all = {}
  local cursor = args.cursor
  local only = groups.chosen(args, queue)
  repeat
    local page
    page, cursor =
      read_page(queue, only, { state = state, cursor = cursor, limit = math.min(args.limit - #all, MAX_PAGE) })
    for _, job in ipairs(page) do
      all[#all + 1] = jobs.exported(queue, job)
    end
  until not cursor or #all >= args.limit
  local headings, rows = job_table(state, args.json and {} or all)
  output.listing(args, { jobs = all, cursor = cursor }, headings, rows, ("No %s jobs."):format(state))
  if cursor and not args.json then
    output.note("there are more: add --cursor %s", cursor)
  end
end

function jobs.find.describe(command)
  command:argument("tag")
  command:option("--limit", "At most this many jobs.", "50"):argname("<n>"):convert(values.whole(1))
  command:option("--cursor", "Go on where an earlier list stopped.")
  output.describe(command)
end

function jobs.find.run(args, options)
  local tagged = (jobq.new(options) --[[@as any]]):tagged(args.tag)
  local all, rows, cursor = {}, {}, args.cursor
  repeat
    local page
    page, cursor = exit.unless(tagged:list({ cursor = cursor, limit = math.min(args.limit - #all, MAX_PAGE) }))
    for _, job in ipairs(page) do
      all[#all + 1] = jobs.exported(nil, job)
      local detail = output.clip(job.error or json.encode(job.args), 80)
      rows[#all] = { job.queue, job.id, job.name, job.state, job.attempt, output.time(job.enqueued_at), detail }
    end
  until not cursor or #all >= args.limit
  local headings = { "QUEUE", "ID", "NAME", "STATE", ">ATTEMPT", "ENQUEUED AT", "ERROR OR ARGS" }
  local if_none = "No job has this tag. One that has ended leaves a record only if it is dead or has the option keep."
  output.listing(args, { jobs = all, cursor = cursor }, headings, rows, if_none)
  if cursor and not args.json then
    output.note("there are more: add --cursor %s", cursor)
  end
end

function jobs.errors.describe(command)
  overview.describe(command)
  command
    :option("--state", "Dead jobs, delayed ones in backoff, or all (the default; with --json, dead).")
    :choices({ "dead", "delayed", "all" })
end

local CAUSES_OF = {
  dead = errors.groups,
  delayed = function(queue)
    local causes, message, code = backoff.groups(queue, MAX_DELAYED)
    if causes and causes.partial then
      output.note("queue '%s': only the %d jobs in backoff that are due first were read", queue.name, MAX_DELAYED)
    end
    return causes, message, code
  end,
}
local NO_ERRORS = { dead = "No dead jobs.", delayed = "No jobs in backoff.", all = "No dead jobs. None in backoff." }
local ADVICE = {
  dead = "to retry one group: jobq retry QUEUE --like EXAMPLE",
  delayed = "to end one group's backoff: jobq promote QUEUE --like EXAMPLE",
}

function jobs.errors.run(args, options)
  local queues = connection.queues(options, args.queues)
  local all = {}
  local rows = {}
  local wanted = args.state or args.json and "dead" or "all"
  local advice = {}
  local states = wanted == "all" and { "dead", "delayed" } or { wanted }
  local by_name, status = connection.each(queues, function(queue)
    local by_state = {}
    for _, state in ipairs(states) do
      local causes, message, code = CAUSES_OF[state](queue)
      if not causes then
        return nil, message, code
      end
      by_state[state] = causes
    end
    return by_state
  end)
  for _, queue in ipairs(queues) do
    for _, state in ipairs(by_name[queue.name] and states or {}) do
      local causes = by_name[queue.name][state]
      local labels = excerpts(causes, "pattern", 120)
      for i, cause in ipairs(causes) do
        cause.queue = queue.name
        cause.state = state
        cause.jobs = nil
        cause.cause = nil
        all[#all + 1] = cause
        local time = output.time(cause.next_at or cause.last_at)
        rows[#all] = { queue.name, cause.count, cause.name, state, time, cause.id, labels[i] }
        advice[state] = true
      end
    end
  end
  local headings = { "QUEUE", ">COUNT", "NAME", "STATE", "DIED OR DUE", "EXAMPLE", "ERROR" }
  output.listing(args, all, headings, rows, NO_ERRORS[wanted], status)
  for _, state in ipairs(args.json and {} or states) do
    if advice[state] then
      output.note("%s", ADVICE[state])
    end
  end
  return status
end

return jobs
