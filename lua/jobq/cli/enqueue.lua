-- jobq enqueue: one job from the command line. Many from standard input are jobq.cli.lines.
local process = require("jobq.process")
local actions = require("jobq.inspect.actions")
local dry_run = require("jobq.cli.dry_run")
local exit = require("jobq.cli.exit")
local jobq = require("jobq")
local jobs = require("jobq.cli.jobs")
local json = require("jobq.util.json")
local lines = require("jobq.cli.lines")
local output = require("jobq.cli.output")
local values = require("jobq.cli.values")

local enqueue = {}

local KEEP_FOR_WAIT = 60
local WAIT_FOR_INPUT = 1 -- for a pipe that is open and silent; under cron it is closed
local OPTIONS = {
  { "id", "<id>", tostring, "The job's id (default: derived from the name and arguments)." },
  { "dedup", "<time>", values.or_off(values.seconds), "Refuse equal jobs for this long (10s), forever, or off." },
  { "unique_until", "<when>", tostring, "started (the default) or finished." },
  { "debounce", "<time>", values.seconds, "Replace a waiting copy, and start this long from now." },
  { "debounce_max", "<time>", values.seconds, "Never put it off for longer than this." },
  { "attempts", "<n>", values.whole(), "Runs before it is dead (3)." },
  { "backoff", "<time>", values.backoff, "Before the first retry (1s); or before each, as in 5s,1m,6h." },
  { "backoff_max", "<time>", values.seconds, "The longest pause that doubling reaches (1h)." },
  { "timeout", "<time>", values.seconds, "The limit of one run (30m), or forever." },
  { "delay", "<time>", values.seconds, "Start this long from now." },
  { "at", "<moment>", values.moment, "Start then: Unix seconds, or as in 2030-01-31T09:00Z." },
  { "expires", "<time>", values.seconds, "Drop it if it is not fetched within this time." },
  { "deadline", "<time>", values.seconds, "Start no attempt later than this long from now." },
  { "meta", "<json>", values.object, "A JSON object beside the arguments, such as a trace id." },
  { "group", "<name>", tostring, "Its tenant: groups take turns, and each has its own order and limits." },
  { "priority", "<n>", values.whole(), "A higher one goes first (0)." },
  { "keep", "<time>", values.seconds, "Keep the finished record and result (0; with --wait, 60s)." },
}

function enqueue.describe(command)
  command:usage([[
Usage: jobq enqueue <queue> <name> [<json>] [<options>]
       jobq enqueue <queue> <name> - [<options>]    each line of standard input is a job's arguments
       jobq enqueue <queue> - [<options>]           each line is {"name": ..., "args": ..., "opts": ...}]])
  command:argument("queue")
  command:argument("name", "The job's name.")
  command:argument("json", "Its arguments, as a JSON object."):args("?"):target("text")
  for _, option in ipairs(OPTIONS) do
    command:option("--" .. option[1]:gsub("_", "-"), option[4]):argname(option[2]):convert(option[3])
  end
  command:option("--tag", "A tag to find it by, such as user:42. Give up to 10."):count("*"):target("tags")
  dry_run.describe(command)
  command:flag("--replace", "Give a waiting job with this --id the new arguments.")
  command:flag("--wait", "Wait for the job to end, and print its result.")
  command:option("--wait-timeout", "As --wait, but give up after this long."):argname("<time>"):convert(values.seconds)
  output.describe(command)
end

---@param text? string
---@return table?
local function read_arguments(text)
  if not text then
    if not process.is_terminal(0) and process.await_input(WAIT_FOR_INPUT) then
      exit.misuse("standard input has data: end the command with - to read jobs from it, or with {} to leave it alone")
    end
    return nil
  end
  local arguments, problem = lines.decode_object(text --[[@as string]])
  if not arguments then
    exit.misuse("the arguments are %s; write them as in '{\"user\": 42}'", problem)
  end
  return arguments
end

---@param args table
---@param queue any
---@param id string
---@param status string
local function await(args, queue, id, status)
  if not args.json then
    output.note("%s %s", id, status)
  end
  local job, message, code = queue:wait(id, args.wait_timeout or math.huge)
  if args.json then
    local last = job or queue:get(id)
    output.json({ id = id, status = status, job = last and jobs.exported(queue, last), code = code })
  elseif job then
    output.write(json.encode(job.result) .. "\n")
  end
  if code == "not_found" and status == "duplicate" then
    local way = args.id and "give another --id" or "add --dedup off"
    exit.fail("an equal job has ended and left no record; to run it again within its dedup time, %s", way)
  elseif not job then
    exit.fail("%s", message)
  end
end

function enqueue.run(args, client_options)
  local client = jobq.new(client_options) --[[@as any]]
  local options = { replace = args.replace, tags = args.tags[1] and args.tags }
  local wait = args.wait or args.wait_timeout
  for _, option in ipairs(OPTIONS) do
    options[option[1]] = args[option[1]]
  end
  for _, limit in ipairs({ "expires", "deadline" }) do
    if options[limit] and options[limit] <= (options.delay or options.debounce or 0) then
      output.note("--%s counts from the enqueue, so this will expire before it is due", limit)
    end
  end
  if args.name == "-" and not args.text or args.text == "-" then
    if wait or options.id then
      exit.misuse("--id and --wait are for one job, not for standard input")
    end
    return lines.enqueue(client:queue(args.queue, options), args.text and args.name, args)
  elseif not args.text and args.name:find("^%s*{") then
    exit.misuse("the job's name is missing before its arguments")
  elseif not args.text and args.name:lower():find("%.n?d?jsonl?$") then
    exit.misuse("to read a file, end the command with - < %s; for a job of that name, end it with {}", args.name)
  elseif wait and options.keep == 0 then
    exit.misuse("--wait needs a --keep above 0")
  end
  options.keep = options.keep or wait and KEEP_FOR_WAIT or nil
  local queue = client:queue(args.queue)
  local arguments = read_arguments(args.text)
  if args.dry_run then
    local problem = actions.check_job(queue, { args.name, arguments, options })
    return problem and exit.misuse("%s", exit.with_flags(problem))
      or dry_run.report(args, "enqueue", { count = 1, is_bound = true })
  end
  local id, status, code, possible_id = queue:enqueue(args.name, arguments, options)
  exit.unless(id, possible_id and ("job %s: %s"):format(possible_id, status) or status, code)
  if wait then
    return await(args, queue, id, status)
  end
  output.result(args, { id = id, status = status }, "%s %s", id, status)
end

return enqueue
