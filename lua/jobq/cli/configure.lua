-- jobq configure: changes the settings that are given, and prints them all.
local connection = require("jobq.cli.connection")
local exit = require("jobq.cli.exit")
local json = require("jobq.util.json")
local output = require("jobq.cli.output")
local settings = require("jobq.queue.settings")
local values = require("jobq.cli.values")

local configure = {}

local SETTINGS = {
  { "rate", "<n/time>", values.rate, "Jobs started in a period, as in 10/s or 100/5m." },
  { "concurrency", "<n>", values.whole(), "Jobs running at once, over all workers." },
  { "max_waiting", "<n>", values.whole(), "Refuse enqueues beyond this many jobs." },
  { "max_dead", "<n>", values.whole(), "Dead jobs kept (default: 10000)." },
  { "dead_ttl", "<time>", values.period, "How long they are kept (default: 14d)." },
  { "foreign", "<mode>", tostring, "Run jobs that other programs push: details, bare or none." },
  { "foreign_options", "<json>", values.job_options, 'Their job options, as in {"keep": 600, "attempts": 5}.' },
  { "partitions", "<n>", values.whole(), "Spread an empty queue over a cluster." },
}

function configure.describe(command)
  command:description("Show or change a queue's settings. The value 'off' returns a setting to its default.")
  command:argument("queue")
  for _, setting in ipairs(SETTINGS) do
    command
      :option("--" .. setting[1]:gsub("_", "-"), setting[4])
      :argname(setting[2])
      :convert(values.or_off(setting[3], "default"))
  end
  output.describe(command)
end

function configure.run(args, options)
  local changes, queue, is_new = {}, connection.queue(options, args.queue)
  for _, setting in ipairs(SETTINGS) do
    changes[setting[1]] = args[setting[1]]
  end
  if next(changes) then
    exit.unless(queue:configure(changes))
  end
  local stored = exit.unless(settings.read(queue))
  local shown, rows = { paused = stored.paused, no_such_queue = is_new }, {}
  for i, setting in ipairs(SETTINGS) do
    local name, value = setting[1], stored[setting[1]]
    local text = name == "rate" and value and ("%d/%.10gs"):format(value.n, value.per)
      or name == "foreign_options" and value and json.encode(value)
      or name == "dead_ttl" and value and ("%.10gs"):format(value)
    shown[name], rows[i] = value, { (name:gsub("_", "-")), text or value or "default" }
  end
  rows[#rows + 1] = { "paused", stored.paused and "yes" or "no" }
  output.listing(args, shown, { "SETTING", "VALUE" }, rows, "")
  if is_new and not args.json then
    output.line("No such queue existed%s.", next(changes) and ", so it was created" or "")
  end
end

return configure
