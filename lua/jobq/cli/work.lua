-- jobq work. The supervisor starts this same command again for each child, with its options in the environment, where
-- other users cannot read a password.
local Inbox = require("jobq.cli.supervisor.inbox")
local Supervisor = require("jobq.cli.supervisor")
local cgroup = require("jobq.cli.cgroup")
local child = require("jobq.cli.child")
local core = require("jobq.core")
local evictor = require("jobq.cli.supervisor.evictor")
local exact_json = require("jobq.util.exact_json")
local exit = require("jobq.cli.exit")
local json = require("jobq.util.json")
local logger = require("jobq.cli.logger")
local process = require("jobq.process")
local values = require("jobq.cli.values")

local work = {}

local PLAN = "JOBQ_WORKER_PLAN"
local MAX_PROCESSES = 1024

function work.describe(command)
  command:description("Run and supervise worker processes. TERM or QUIT drains them, and HUP replaces them.")
  command:argument("app", "A Lua file that returns a worker."):argname("<app.lua>")
  command
    :option("--processes", "How many (default: the cores, or the cgroup's CPU limit if that is less).")
    :argname("<n>")
    :convert(values.whole(1, MAX_PROCESSES))
  command
    :option("--concurrency", "Handlers at once in each process, whatever the app says. Above 1 it needs cqueues.")
    :argname("<n>")
    :convert(values.whole(1, 10000))
  command:option("--load-timeout", "How long the app may take to load.", "60s"):argname("<time>"):convert(values.period)
  command:option("--pid-file", "Write the supervisor's process id there, for jobq reload."):argname("<path>")
  command:option("--health-file", "Keep the workers' state there, for jobq health."):argname("<path>")
  command:option("--log-format", "Of the lines on standard error.", "text"):choices({ "text", "json" })
  command:option("--log-level", "The lowest to write.", "info"):choices(logger.LEVELS)
end

---@param app string
---@param plan table
---@return integer status
local function run_child(app, plan)
  local inbox = exit.unless(Inbox.open())
  local function tell(message)
    inbox:send(plan.inbox, message)
  end
  if evictor.is_this_process() then
    return evictor.run(tell, logger.new(plan.format, plan.level, "evictor"))
  end
  return child.run(app, plan, tell, logger.new(plan.format, plan.level, "worker"))
end

function work.run(args, options, launcher)
  local inherited = os.getenv(PLAN)
  if inherited then
    process.setenv(PLAN, nil)
    return run_child(args.app, assert(exact_json.read((json.decode(inherited)))))
  elseif args.pid_file and args.pid_file == args.health_file then
    exit.misuse("--pid-file and --health-file must be different files")
  end
  if options.url then -- An app that reads the variable itself then agrees with the flag.
    process.setenv("JOBQ_URL", options.url)
    options.url = nil
  end
  process.raise_descriptor_limit()
  local argv = { (table.unpack or unpack)(launcher) }
  for _, word in ipairs({ "work", "--", args.app }) do
    argv[#argv + 1] = word
  end
  local supervisor = Supervisor.new({
    argv = argv,
    processes = args.processes or math.min(process.cores(), cgroup.cpu_limit()),
    load_timeout = args.load_timeout,
    pid_file = args.pid_file,
    health_file = args.health_file,
  }, logger.new(args.log_format, args.log_level, "supervisor"))
  local plan = { options = options, format = args.log_format, level = args.log_level, concurrency = args.concurrency }
  plan.supervisor = core.pid()
  plan.inbox = supervisor.inbox.name
  process.setenv(PLAN, json.encode(exact_json.write(plan)))
  return supervisor:run()
end

return work
