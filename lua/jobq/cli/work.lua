-- jobq work. The supervisor starts this same command again for each worker, with its options in the environment, where
-- other users cannot read a password.
local Supervisor = require("jobq.cli.supervisor")
local child = require("jobq.cli.child")
local core = require("jobq.core")
local process = require("jobq.process")
local json = require("jobq.util.json")
local logger = require("jobq.cli.logger")
local values = require("jobq.cli.values")

local work = {}

local PLAN = "JOBQ_WORKER_PLAN"
local MAX_PROCESSES = 1024

function work.describe(command)
  command:description("Run and supervise worker processes. TERM drains them, and HUP replaces them one by one.")
  command:argument("app", "A Lua file that returns a worker."):argname("<app.lua>")
  command:option("--processes", "How many (default: the cores)."):argname("<n>"):convert(values.whole(1, MAX_PROCESSES))
  command:option("--log-format", "Of the lines on standard error.", "text"):choices({ "text", "json" })
  command:option("--log-level", "The lowest to write.", "info"):choices(logger.LEVELS)
end

function work.run(args, options, launcher)
  local inherited = os.getenv(PLAN)
  if inherited then
    process.setenv(PLAN, nil)
    local plan = assert(json.decode(inherited))
    return child.run(args.app, plan.options, plan.supervisor, logger.new(plan.format, plan.level, "worker"))
  end
  if options.url then -- so that an app which reads the variable itself agrees with the flag
    process.setenv("JOBQ_URL", options.url)
    options.url = nil
  end
  local plan = { options = options, supervisor = core.pid(), format = args.log_format, level = args.log_level }
  process.setenv(PLAN, json.encode(plan))
  local argv = { (table.unpack or unpack)(launcher) }
  for _, word in ipairs({ "work", "--", args.app }) do
    argv[#argv + 1] = word
  end
  local log = logger.new(args.log_format, args.log_level, "supervisor")
  return Supervisor.new(argv, args.processes or process.cores(), log):run()
end

return work
