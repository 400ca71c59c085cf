-- What a change would do, as far as the records tell. Nothing is changed.
local copies = require("jobq.inspect.copies")
local errors = require("jobq.inspect.errors")
local exit = require("jobq.cli.exit")
local output = require("jobq.cli.output")

local dry_run = {}

local MAX_NAMED, PAGE = 20, 1000

---@class jobq.Preview
---@field count integer
---@field jobs? {queue: string, id: string}[] the first few
---@field skipped? table<string, integer> by reason
---@field is_bound? boolean only the input has been checked, so Redis may take fewer

---@param command any
function dry_run.describe(command)
  command:flag("--dry-run", "Say what would be changed, and change nothing.")
end

---@param preview jobq.Preview
---@param job {queue: string, id: string}
---@param reason? string|false why it would be skipped
function dry_run.add(preview, job, reason)
  if reason then
    preview.skipped = preview.skipped or {}
    preview.skipped[reason] = (preview.skipped[reason] or 0) + 1
    return
  end
  preview.count = preview.count + 1
  preview.jobs = preview.jobs or {}
  preview.jobs[#preview.jobs + 1] = preview.count <= MAX_NAMED and { queue = job.queue, id = job.id } or nil
end

--- Goes through the pages of a list. `judge` returns whether a job is meant, and then why it would be skipped.
---@param read_page fun(options: {cursor?: string, limit: integer}): table[]?, string?, string?
---@param judge fun(job: table): any, string|false|nil
---@param queue? string that of all the jobs
---@return jobq.Preview
function dry_run.of_pages(read_page, judge, queue)
  local preview, cursor = { count = 0 }, nil
  repeat
    local page
    page, cursor = exit.unless(read_page({ cursor = cursor, limit = PAGE }))
    for _, job in ipairs(page) do
      local is_meant, reason = judge(job)
      if is_meant then
        dry_run.add(preview, { queue = queue or job.queue, id = job.id }, reason)
      end
    end
  until not cursor
  return preview
end

---@param queue any
---@param state string
---@param judge fun(job: table): any, string|false|nil
---@return jobq.Preview
function dry_run.of_state(queue, state, judge)
  return dry_run.of_pages(function(options)
    return queue:list(state, options)
  end, judge, queue.name)
end

--- Counts the ids that have a copy which a command takes, and names the others.
---@param queue any
---@param ids string[]
---@param takes fun(job: table): any
---@return jobq.Preview
function dry_run.of_ids(queue, ids, takes)
  local preview, is_seen = { count = 0 }, {}
  for _, id in ipairs(ids) do
    local found, is_taken = exit.unless(copies.of(queue, id)), false
    for _, job in ipairs(found) do
      is_taken = is_taken or takes(job)
    end
    if not is_taken then
      local state = found[1] and (found[1].undos and found[1].ended_at and "undone" or found[1].state)
      output.note("it would skip the job '%s', which is %s", id, state or "not there")
    elseif not is_seen[id] then
      dry_run.add(preview, { queue = queue.name, id = id })
    end
    is_seen[id] = true
  end
  return preview
end

---@param args table
---@param verb string
---@param preview jobq.Preview
function dry_run.report(args, verb, preview)
  local result = { dry_run = true, count = preview.count, jobs = preview.jobs, skipped = preview.skipped }
  output.result(
    args,
    result,
    "would %s %s%s",
    verb,
    preview.is_bound and "at most " or "",
    output.count(preview.count, "job")
  )
  for _, job in ipairs(not args.json and preview.jobs or {}) do
    output.line("  %s  %s", job.queue, job.id)
  end
  if preview.jobs and preview.count > #preview.jobs and not args.json then
    output.line("  and %d more", preview.count - #preview.jobs)
  end
  if preview.skipped then
    output.note("%s", (errors.skipped(preview.skipped) or ""):gsub("^Skipped", "It would skip"))
  end
end

return dry_run
