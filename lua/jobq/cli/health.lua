-- jobq health: a probe for containers. It reads a supervisor's health file, and does not talk to Redis.
local exit = require("jobq.cli.exit")
local files = require("jobq.cli.supervisor.files")
local output = require("jobq.cli.output")

local health = {}

function health.describe(command)
  command:description("Exit 0 while a supervisor has all its workers and none is frozen, and 1 otherwise.")
  command:argument("path", "The --health-file of jobq work."):argname("<path>")
end

function health.run(args)
  local pool = exit.unless(files.read_health(args.path))
  if pool.stopping then
    exit.fail("the supervisor is stopping")
  elseif pool.frozen > 0 then
    exit.fail("%d of %d workers frozen", pool.frozen, pool.processes)
  elseif pool.ready < pool.processes then
    exit.fail("only %d of %d workers ready", pool.ready, pool.processes)
  end
  output.line("%d of %d workers ready", pool.ready, pool.processes)
end

return health
