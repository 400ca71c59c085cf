-- jobq configure: changes the settings that are given, of a queue or of one group, and prints them all.
local connection = require("jobq.cli.connection")
local exit = require("jobq.cli.exit")
local group = require("jobq.inspect.group")
local groups = require("jobq.cli.groups")
local json = require("jobq.util.json")
local output = require("jobq.cli.output")
local settings = require("jobq.inspect.settings")
local values = require("jobq.cli.values")

local configure = {}

---@param rate {n: integer, per: number}
---@return string
local function show_rate(rate)
  return ("%d/%.10gs"):format(rate.n, rate.per)
end

---@param seconds number
---@return string
local function show_time(seconds)
  return ("%.10gs"):format(seconds)
end

local function show_on()
  return "on"
end

--- The name, the value's placeholder, its converter and the help. `of` says whose setting it is, if not a queue's only.
local SETTINGS = {
  { "rate", "<n/time>", values.rate, "Jobs started in a period, as in 10/s or 100/5m.", show = show_rate, of = "both" },
  { "concurrency", "<n>", values.whole(), "Jobs running at once, over all workers.", of = "both" },
  { "max_waiting", "<n>", values.whole(), "Refuse enqueues beyond this many jobs.", of = "both" },
  { "weight", "<n>", values.whole(), "With --group: jobs in each of its turns (default: 1).", of = "group" },
  { "max_dead", "<n>", values.whole(), "Dead jobs kept (default: all)." },
  { "dead_ttl", "<time>", values.period, "How long they are kept (default: 14d).", show = show_time },
  { "foreign", "<mode>", tostring, "Run jobs that other programs push: details, bare or none." },
  {
    "foreign_options",
    "<json>",
    values.job_options,
    'Their job options, as in {"keep": 600, "attempts": 5}.',
    show = json.encode,
  },
  { "partitions", "<n>", values.whole(), "Spread an empty queue over a cluster." },
  { "ordered", "<on|off>", values.switch, "Run each group's jobs one at a time, in enqueue order.", show = show_on },
  { "group_rate", "<n/time>", values.rate, "As --rate, for each group.", show = show_rate },
  { "group_concurrency", "<n>", values.whole(), "As --concurrency, for each group." },
  { "group_max_waiting", "<n>", values.whole(), "As --max-waiting, for each group." },
}

---@param setting table
---@return string
local function flag_of(setting)
  return (setting[1]:gsub("_", "-"))
end

function configure.describe(command)
  command:description("Show or change a queue's settings. The value 'off' returns a setting to its default.")
  command:argument("queue")
  groups.describe_flag(command, "This group's own --rate, --concurrency, --max-waiting and --weight.")
  for _, setting in ipairs(SETTINGS) do
    command
      :option("--" .. flag_of(setting), setting[4])
      :argname(setting[2])
      :convert(values.or_off(setting[3], "default"))
  end
  output.describe(command)
end

---@param queue any
---@param only any a group, or nil
---@return table
local function read(queue, only)
  if not only then
    return (exit.unless(settings.read(queue)))
  end
  local state = exit.unless(group.state(only))
  state.own.paused = state.paused
  return state.own
end

function configure.run(args, options)
  local changes, applying = {}, {}
  local queue, is_new = connection.queue(options, args.queue)
  local only = groups.chosen(args, queue)
  for _, setting in ipairs(SETTINGS) do
    if setting.of == "both" or (setting.of == "group") == (only ~= nil) then
      applying[#applying + 1] = setting
      changes[setting[1]] = args[setting[1]]
    elseif args[setting[1]] ~= nil then
      exit.misuse(
        "--%s %s",
        flag_of(setting),
        only and "is for the whole queue, so leave --group out" or "needs --group"
      )
    end
  end
  if next(changes) then
    exit.unless((only or queue):configure(changes))
  end
  local stored = read(queue, only)
  local shown = { paused = stored.paused, no_such_queue = is_new }
  local rows = {}
  for i, setting in ipairs(applying) do
    local value = stored[setting[1]]
    shown[setting[1]] = value
    rows[i] = { flag_of(setting), value and setting.show and setting.show(value) or value or "default" }
  end
  rows[#rows + 1] = { "paused", stored.paused and "yes" or "no" }
  output.listing(args, shown, { "SETTING", "VALUE" }, rows, "")
  if is_new and not args.json then
    output.line("No such queue existed%s.", next(changes) and ", so it was created" or "")
  end
end

return configure
