-- A job as one line of `jobq export`, and back. docs/cli.md describes the line.
local check = require("jobq.util.check")
local checked = require("jobq.inspect.transfer.checkpoint_entries").checked
local core = require("jobq.core")
local exact_json = require("jobq.util.exact_json")
local job_fields = require("jobq.queue.job_fields")
local job_options = require("jobq.util.job_options")
local json = require("jobq.util.json")
local list = require("jobq.queue.list")
local log = require("jobq.util.log")
local pack_progress = require("jobq.queue.pack_progress")
local protocol = require("jobq.protocol.workflow")
local story = require("jobq.queue.story")
local workflow_line = require("jobq.inspect.transfer.workflow_line")
local workflow_record = require("jobq.queue.workflow_record")

local job_line = {}

local MAX_TEXT = 64 * 1024
local ENDED = { dead = true, done = true, expired = true, cancelled = true }
local COUNTS_ITS_RUN = { running = true, done = true } -- `attempt` includes a run that has not failed

local ANY = check.anything
local OBJECT = check.rule("an object", function(value)
  return type(value) == "table" and (next(value) == nil or value[1] == nil)
end)
local TEXT = check.rule("a string of at most 64 KiB", function(value)
  return type(value) == "string" and #value <= MAX_TEXT
end)
local TIME = check.rule("a Unix time in seconds (not milliseconds)", function(value)
  return type(value) == "number" and value >= 1e9 and value <= 9e9
end)

-- The last three rows are what `jobq show --json` and q:prepare add.
-- stylua: ignore
local FIELDS = {
  group = ANY, keeps_place = check.boolean, started = check.boolean,
  id = ANY, name = check.string, args = OBJECT, opts = OBJECT, meta = check.table, result = ANY, progress = ANY,
  state = check.one_of((table.unpack or unpack)(list.STATES)), attempt = check.whole(0),
  reason = check.one_of((table.unpack or unpack)(list.REASONS)),
  error = TEXT, traceback = TEXT, enqueued_at = TIME, run_at = TIME, ended_at = TIME, replaced_at = TIME,
  expires_at = check.or_false(TIME), deadline_at = check.or_false(TIME),
  tags = check.table, history = check.table, log = check.table, step_failures = check.whole(0),
  steps = ANY, parent = ANY, checkpoints = check.table, tie = check.table, failed_step = check.string,
  queue = ANY, worker = ANY, children = ANY, undos = ANY, signals = ANY, timeout_at = ANY, explain = ANY, held_up = ANY,
  fetched_at = ANY, blocked_at = ANY, unhandled_since = ANY, limiter = ANY, stopping = ANY, tree = ANY,
  token = ANY, derived = ANY,
}
local COUNT = check.whole(0)
local LINE = { at = TIME, attempt = COUNT, message = TEXT }
-- stylua: ignore
local RUN = {
  attempt = COUNT, ended_at = TIME, worker = TEXT, error = TEXT, step = TEXT,
  outcome = check.one_of("failed", "timeout", "crashed", "interrupted"),
}
local VALUES = { result = true, progress = true } -- where null is a value
local COPIED = {
  "id",
  "name",
  "group",
  "keeps_place",
  "started",
  "state",
  "reason",
  "attempt",
  "meta",
  "tags",
  "history",
  "log",
  "result",
  "progress",
  "error",
  "traceback",
  "steps",
  "step_failures",
  "parent",
}

--- Tells whether a job can still run, and so needs what ties it to a workflow.
---@param job table a record or a line
---@return any
function job_line.is_tied(job)
  return (job.steps or job.parent) and (job.state == "dead" or not ENDED[job.state])
end

--- Such a job would repeat its steps without their values, or run apart from its parent.
---@param line table
---@return any
function job_line.cannot_move(line)
  return job_line.is_tied(line)
    and (line.steps and not line.checkpoints or line.parent and not (line.tie and line.state == "dead"))
end

--- A time that an option had set is `false` once a run or q:retry has cleared it.
---@param job jobq.ExportedRecord
---@return table line
function job_line.from_record(job)
  local line = {}
  for _, field in ipairs(COPIED) do
    line[field] = job[field]
  end
  line.args = job.args
  line.failed_step = workflow_record.failed_step(job)
  line.opts = job_options.write(job.opts)
  line.enqueued_at = job.enqueued_at
  line.ended_at = job.ended_at
  line.run_at = job.run_at
  line.replaced_at = job.replaced_at
  line.deadline_at = job.deadline_at
  if job.opts.expires then
    line.expires_at = job.expires_at or false
  end
  return line
end

---@param line table of any kind
---@return string text without its line break
function job_line.encode(line)
  return json.encode(exact_json.write(line))
end

--- Only a job's line is checked here. Any other has a `kind`.
---@param text string
---@return table? line
---@return string? problem
function job_line.decode(text)
  local line, malformed = json.decode_verbatim(text)
  if malformed then
    return nil, "not JSON: " .. malformed
  elseif type(line) ~= "table" or json.is_array(line) then
    return nil, "not a JSON object"
  elseif line.kind ~= nil then
    return exact_json.read(line)
  end
  for key, written in pairs(line) do
    local rule = FIELDS[key]
    local value, problem = exact_json.read(written)
    if not VALUES[key] then
      value = exact_json.unbox(value)
    end
    if not rule then
      return nil, ('unknown key "%s"'):format(log.printable(key:sub(1, 60)))
    elseif problem then
      return nil, ('in "%s", %s'):format(key, problem)
    elseif rawequal(value, core.null) and not VALUES[key] then
      value = nil
    elseif not rule[2](value) then
      return nil, ('"%s" must be %s'):format(key, rule[1])
    end
    line[key] = value
  end
  if line.checkpoints and line.checkpoints[1] then -- This is a record's list, which has no values.
    line.checkpoints = nil
  end
  if line.id == nil or not line.name then
    return nil, 'a job needs its "id" and "name"; for new jobs, use jobq enqueue QUEUE -'
  end
  return line
end

---@param seconds? number|false
---@return string|false|nil
local function microseconds(seconds)
  return seconds and ("%.0f"):format(seconds * 1e6)
end

--- A line need not say why its job is delayed. One that has failed then waits for its retry.
---@param line table
---@param failures integer
---@return string?
local function reason_of(line, failures)
  if line.state ~= "delayed" or line.reason == "scheduled" then
    return nil
  end
  return line.reason or failures > 0 and "backoff" or nil
end

--- The reserved fields that a job has got since its enqueue.
---@param line table
---@param options table
---@return table
local function fields_of(line, options)
  local failures = (line.attempt or 0) - (COUNTS_ITS_RUN[line.state] and 1 or 0)
  ---@type table<string, string|false|nil> false clears what the job's options would set
  local fields =
    { error = line.error, traceback = line.traceback, failures = failures > 0 and ("%d"):format(failures) or nil }
  fields.at = microseconds(line.enqueued_at)
  fields.run_at = microseconds(line.run_at)
  fields.run_at = fields.run_at and fields.run_at ~= fields.at and fields.run_at
  fields.rank = line.group and line.keeps_place and not ENDED[line.state] and fields.at or nil
  fields.replaced = microseconds(line.replaced_at)
  fields.failed_step = line.failed_step and protocol.step_name(line.failed_step, "")
  fields.step_failures = line.step_failures and ("%d"):format(line.step_failures)
  fields.started = line.started and "1" or nil
  fields.reason = reason_of(line, failures)
  fields.ended = ENDED[line.state] and microseconds(line.ended_at) or nil
  for option, field in pairs({ expires = "expires_at", deadline = "deadline_at" }) do
    local time = line[field]
    if time == nil and line.enqueued_at and options[option] then
      time = line.enqueued_at + options[option]
    end
    fields[option] = microseconds(time)
  end
  return fields
end

--- Adds the fields of a job's log and history. What is wrong with them raises as a misuse.
---@param line table
---@param fields table
local function add_story(line, fields)
  for _, logged in ipairs(line.log or {}) do
    checked(logged, LINE, "log", "at", "attempt", "message")
  end
  for _, run in ipairs(line.history or {}) do
    checked(run, RUN, "history", "attempt", "ended_at", "outcome")
  end
  fields.log = line.log and line.log[1] and story.write_log(line.log)
  fields.history = line.history and line.history[1] and story.write_history(line.history)
end

--- Checks a job's line as an enqueue would, and returns what src/scripts/entries/import.lua takes. What is wrong with
--- its `checkpoints` or `tie` raises as a misuse.
---@param queue string
---@param line table
---@return jobq.ImportEntry? entry
---@return string? problem
function job_line.read(queue, line)
  local options, problem = job_fields.read_options(line)
  if not options then
    return nil, problem
  end
  local id, encoded_job = core.encode_job(queue, nil, line.name, line.args, options)
  if not id then
    return nil, (encoded_job:gsub("math%.huge", '"forever"'))
  elseif line.deadline_at and not options.deadline then
    return nil, '"deadline_at" needs the option "deadline"'
  elseif ENDED[line.state] and line.state ~= "dead" and (options.keep or 0) == 0 then
    return nil, ('a job that is %s needs the option "keep"'):format(line.state)
  end
  local fields = fields_of(line, options)
  add_story(line, fields)
  if type(line.result) ~= "nil" then
    fields.result, problem = core.pack(line.result, "result")
  end
  if not problem and type(line.progress) ~= "nil" then
    fields.progress, problem = pack_progress(line.progress)
  end
  if problem then
    return nil, problem
  end
  local entry = { id = id, group = core.job_group(encoded_job), encoded_job = encoded_job, fields = fields }
  entry.ending = ENDED[line.state] and line.state or nil
  if line.checkpoints and (line.state == "dead" or not entry.ending) then
    entry.checkpoints = workflow_line.read_checkpoints(queue, id, line.checkpoints)
    fields.memory = line.checkpoints.token
  end
  if line.tie and line.state == "dead" then
    fields.parent = workflow_line.read_tie(queue, line)
  end
  return entry
end

return job_line
