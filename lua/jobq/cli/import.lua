-- jobq import. It checks every line before it stores anything, and keeps them in temporary files meanwhile.
local Spool = require("jobq.cli.spool")
local config = require("jobq.cli.import_config")
local connection = require("jobq.cli.connection")
local dry_run = require("jobq.cli.dry_run")
local each_line = require("jobq.cli.input")
local exit = require("jobq.cli.exit")
local job_line = require("jobq.inspect.transfer.job_line")
local output = require("jobq.cli.output")
local process = require("jobq.process")
local queue_lines = require("jobq.inspect.transfer.queue_lines")
local store = require("jobq.inspect.transfer.store")

local command = {}

local SLICE_JOBS, SLICE_BYTES, MAX_NAMED = 250, 1000000, 20

local REMARKS = {
  { "duplicate", "had a copy or a marker in the queue already" },
  { "repeated", "had been imported within the last day; --again adds such jobs once more" },
  { "outdated", "had ended, and would be dropped at once under keep" },
}

-- Why a job is left out, by its status.
local LOSSES = {
  unmovable = "cannot move: it has a live parent, child or undo, or its line has no values for its steps",
  outdated = "is dead, and past the queue's dead_ttl or max_dead",
  displaced = "is dead, and the queue has another dead job of its id",
  unstaged = "has lost its steps on the way: run the import again",
}

---@class jobq.Import
---@field queue any
---@field again? boolean
---@field first jobq.Spool the jobs that have begun, which others of their id or group have to follow
---@field rest jobq.Spool the other jobs
---@field config jobq.Spool the lines that are no jobs
---@field checked jobq.Preview
---@field counts table<string, integer>
local Import = {}
Import.__index = Import

function command.describe(parser)
  parser:argument("queue")
  parser:argument("file", "What jobq export wrote (default: standard input)."):args("?")
  parser:flag("--again", "Also add the jobs that were imported into this queue within the last day.")
  dry_run.describe(parser)
  output.describe(parser)
end

---@param path? string
---@return file*
local function open_input(path)
  if path and path ~= "-" then
    local file, problem = io.open(path, "rb")
    if not file then
      exit.misuse("cannot read %s", problem)
    end
    return file --[[@as file*]]
  elseif process.is_terminal(0) then
    exit.misuse("name the file to import, or give it on standard input")
  end
  return io.stdin
end

--- Checks a line, and keeps it. What the library calls a misuse raises.
---@param text string
---@param number integer
---@return string? problem
function Import:take(text, number)
  local line, problem = job_line.decode(text)
  if line and line.kind ~= nil then
    queue_lines.check(self.queue, line)
    return self.config:add({}, { text })
  end
  local entry
  if line then
    entry, problem = job_line.read(self.queue.name, line)
  end
  if not (line and entry) then
    return problem
  end
  local job = { line = number, id = entry.id, group = entry.group, token = entry.fields.memory }
  job.is_dead = entry.ending == "dead"
  job.status = job_line.cannot_move(line) and "unmovable" or nil
  dry_run.add(self.checked, { queue = self.queue.name, id = entry.id }, job.status)
  local texts = entry.checkpoints or {}
  table.insert(texts, store.pack(entry))
  local spool = (job.token or line.keeps_place) and self.first or self.rest
  spool:add(job, texts)
end

---@param input file*
function Import:check_all(input)
  local count = 0
  local bad = each_line(input, function(text, number)
    count = count + 1
    local ok, problem = pcall(self.take, self, text, number)
    local misuse = not ok and type(problem) == "string" and problem:match("jobq: (.*)")
    if not (ok or misuse) then
      error(problem, 0)
    end
    return misuse and misuse:gsub("option '", "'") or problem
  end)
  if bad > 0 then
    exit.misuse("%s, so nothing was imported", output.count(bad, "bad line"))
  elseif count == 0 then
    output.note("the input has no jobs")
  end
end

---@return fun(): table?
function Import:config_lines()
  local items = self.config:items()
  return function()
    local about, texts = items()
    local line = about and assert(job_line.decode(texts[1]))
    if line then
      queue_lines.check(self.queue, line)
    end
    return line
  end
end

---@param job table that Redis has answered for, or that cannot be sent
function Import:count(job)
  local counts = self.counts
  if counts[job.status] and not (job.status == "outdated" and job.is_dead) then
    counts[job.status] = counts[job.status] + 1
    return
  end
  counts.refused = counts.refused + 1
  if counts.refused <= MAX_NAMED then
    output.note("line %d: %s", job.line, job.message or ("the job '%s' %s"):format(job.id, LOSSES[job.status]))
  end
end

---@param jobs table[]
---@return string? why_stopped
function Import:store_slice(jobs)
  local _, stopped = store.jobs(self.queue, jobs, self.again)
  for _, job in ipairs(jobs) do
    if job.status == "queue_full" then
      stopped = stopped or ("line %d: %s"):format(job.line, job.message)
    elseif job.status then
      self:count(job)
    end
  end
  return stopped
end

--- Stores jobs until Redis fails or the queue is full.
---@param spool jobq.Spool
---@return string? why_stopped
function Import:store_all(spool)
  local jobs, bytes = {}, 0
  for job, texts in spool:items() do
    local _, stopped
    job.packed = table.remove(texts)
    if job.status then
      self:count(job)
    else
      _, stopped = store.stage(self.queue, job, texts)
      jobs[#jobs + 1] = job
      bytes = bytes + #job.packed
    end
    if not stopped and (#jobs == SLICE_JOBS or bytes > SLICE_BYTES) then
      stopped = self:store_slice(jobs)
      jobs, bytes = {}, 0
    end
    if stopped then
      return stopped
    end
  end
  return self:store_slice(jobs)
end

function command.run(args, options)
  local queue, is_new = connection.queue(options, args.queue)
  local counts = { imported = 0, duplicate = 0, repeated = 0, outdated = 0, refused = 0 }
  local self = setmetatable(
    { queue = queue, again = args.again, counts = counts, checked = { count = 0, is_bound = true } },
    Import
  )
  self.first, self.rest, self.config = Spool.new(), Spool.new(), Spool.new()
  self:check_all(open_input(args.file))
  if args.dry_run then
    return dry_run.report(args, "import", self.checked)
  end
  local function lines()
    return self:config_lines()
  end
  config.before_jobs(queue, lines)
  local stopped = self:store_all(self.first) or self:store_all(self.rest)
  counts.no_such_queue = is_new
  local remark = is_new and connection.NO_SUCH_QUEUE or ""
  output.result(args, counts, "imported %s%s", output.count(counts.imported, "job"), remark)
  for _, pair in ipairs(REMARKS) do
    if counts[pair[1]] > 0 then
      output.note("skipped %d that %s", counts[pair[1]], pair[2])
    end
  end
  if stopped then
    exit.fail("stopped early; run the import again for the rest: %s", stopped)
  end
  local refused_schedules = config.after_jobs(queue, lines)
  if counts.refused > 0 then
    exit.fail("left out %s", output.count(counts.refused, "job"))
  end
  return refused_schedules > 0 and exit.FAILURE or exit.OK
end

return command
