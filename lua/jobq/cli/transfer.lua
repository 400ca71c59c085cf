-- jobq export and jobq import. Neither holds more than a page of jobs in memory.
local STATES = require("jobq.inspect.copies").STATES
local connection = require("jobq.cli.connection")
local each_line = require("jobq.cli.input")
local exit = require("jobq.cli.exit")
local job_line = require("jobq.inspect.job_line")
local output = require("jobq.cli.output")
local process = require("jobq.process")
local transfer = require("jobq.inspect.transfer")

local commands = { export = {}, import = {} }

local SLICE_JOBS, SLICE_BYTES, MAX_REPORTED = 250, 1000000, 20

function commands.export.describe(command)
  command:argument("queue")
  command:argument("state", "Only the jobs in this state (default: all)."):args("?"):choices(STATES)
end

--- Writes the jobs of one state, and counts them in `tally`.
---@param queue any
---@param state string
---@param tally {written: integer, left_out: integer, in_workflows: integer}
local function export_state(queue, state, tally)
  local cursor
  repeat
    local jobs, next_cursor = transfer.page(queue, state, cursor)
    local lines = {}
    if not jobs then
      local message = next_cursor
      return exit.fail("stopped after %s, so the export is incomplete: %s", output.count(tally.written, "job"), message)
    end
    for _, job in ipairs(jobs) do
      if job.args and not job.omitted then
        lines[#lines + 1] = job_line.write(job) .. "\n"
        tally.in_workflows = tally.in_workflows + (job_line.why_not_imported(job) and 1 or 0)
      else
        tally.left_out = tally.left_out + 1
        output.note("left out the job '%s': %s", job.id, job.omitted and "Redis cannot send so much" or job.error)
      end
    end
    output.write(table.concat(lines))
    cursor = next_cursor
    tally.written = tally.written + #lines
  until not cursor
end

function commands.export.run(args, options)
  local queue = connection.queue(options, args.queue)
  local tally = { written = 0, left_out = 0, in_workflows = 0 }
  local stats = exit.unless(queue:stats())
  if stats.workers > 0 and (not stats.paused or stats.running > 0) then
    output.note(
      "queue '%s' is being worked, so a job that changes its state may be missed or written twice",
      queue.name
    )
  end
  for _, state in ipairs(args.state and { args.state } or STATES) do
    export_state(queue, state, tally)
  end
  output.note("exported %s", output.count(tally.written, "job"))
  if tally.in_workflows > 0 then
    local text = "an import will refuse %s with stored steps or a parent, since an export does not carry those"
    output.note(text, output.count(tally.in_workflows, "job"))
  end
  return tally.left_out > 0 and exit.FAILURE or exit.OK
end

function commands.import.describe(command)
  command:argument("queue")
  command:argument("file", "What jobq export wrote (default: standard input)."):args("?")
  command:flag("--again", "Also add the jobs that were imported into this queue within the last day.")
  output.describe(command)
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

--- Checks every line before any job is stored, and keeps the jobs in a temporary file meanwhile.
---@param queue any
---@param input file*
---@return file* spool
local function check_all(queue, input)
  local spool, problem = io.tmpfile()
  local function unless_failed(ok, why)
    if not ok then
      exit.fail("cannot write a temporary file, so nothing was imported: %s", why)
    end
    return ok
  end
  unless_failed(spool, problem)
  local bad = each_line(input, function(line, number)
    local entry, wrong = job_line.read(queue.name, line)
    if entry then
      local packed = transfer.pack(entry)
      local group = entry.group or ""
      unless_failed(spool:write(("%d %d %d %d\n"):format(number, #entry.id, #group, #packed), entry.id, group, packed))
    end
    return wrong
  end)
  if bad > 0 then
    exit.misuse("%s, so nothing was imported", output.count(bad, "bad line"))
  end
  unless_failed(spool:flush())
  if spool:seek("cur") == 0 then
    output.note("the input has no jobs")
  end
  spool:seek("set")
  return spool
end

---@param spool file*
---@return table[] jobs empty at the end
local function next_slice(spool)
  local jobs, bytes = {}, 0
  while #jobs < SLICE_JOBS and bytes < SLICE_BYTES do
    local number, id_size, group_size, size = (spool:read("*l") or ""):match("^(%d+) (%d+) (%d+) (%d+)$")
    if not number then
      break
    end
    local id, group, packed = spool:read(tonumber(id_size), tonumber(group_size), tonumber(size))
    jobs[#jobs + 1] = { line = tonumber(number), id = id, group = group ~= "" and group or nil, packed = packed }
    bytes = bytes + #packed
  end
  return jobs
end

local REMARKS = {
  { "duplicate", "had a copy or a marker in the queue already" },
  { "repeated", "had been imported within the last day; --again adds such jobs once more" },
  { "outdated", "had ended, and would be dropped at once under keep, max_dead or dead_ttl" },
}

--- Stores the jobs until Redis fails or the queue is full.
---@param queue any
---@param spool file*
---@param again? boolean
---@return table counts
---@return string? why_stopped
local function store_all(queue, spool, again)
  local counts = { imported = 0, duplicate = 0, repeated = 0, outdated = 0, refused = 0 }
  while true do
    local jobs = next_slice(spool)
    local _, stopped = transfer.store(queue, jobs, again)
    for _, job in ipairs(jobs) do
      if counts[job.status] then
        counts[job.status] = counts[job.status] + 1
      elseif job.status == "queue_full" then
        stopped = stopped or ("line %d: %s"):format(job.line, job.message)
      elseif job.status then
        counts.refused = counts.refused + 1
        if counts.refused <= MAX_REPORTED then
          output.note("line %d: %s", job.line, job.message)
        end
      end
    end
    if stopped or not jobs[1] then
      return counts, stopped
    end
  end
end

function commands.import.run(args, options)
  local queue, is_new = connection.queue(options, args.queue)
  local counts, stopped = store_all(queue, check_all(queue, open_input(args.file)), args.again)
  counts.no_such_queue = is_new
  output.result(
    args,
    counts,
    "imported %s%s",
    output.count(counts.imported, "job"),
    is_new and connection.NO_SUCH_QUEUE or ""
  )
  for _, remark in ipairs(REMARKS) do
    if counts[remark[1]] > 0 then
      output.note("skipped %d that %s", counts[remark[1]], remark[2])
    end
  end
  if stopped then
    exit.fail("stopped early; run the import again for the rest: %s", stopped)
  end
  return counts.refused > 0 and exit.FAILURE or exit.OK
end

return commands
