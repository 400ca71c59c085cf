-- The jobq command: reads the command line and runs a subcommand from jobq/cli/. docs/cli.md is the manual.
local argparse = require("argparse")
local connection = require("jobq.cli.connection")
local exit = require("jobq.cli.exit")
local output = require("jobq.cli.output")

local cli = {}

---@class jobq.Command
---@field describe fun(command: any) declares the arguments to argparse
---@field run fun(args: table, client_options: table, launcher: string[]): integer?

--- The name, a summary, and the module, which is the command or holds it under its name.
local COMMANDS = {
  { "work", "Run and supervise worker processes.", "work" },
  { "reload", "Reload a running jobq work, and wait for the outcome.", "reload" },
  { "health", "Check the health file of a jobq work.", "health" },
  { "enqueue", "Add a job, or many from standard input.", "enqueue" },
  { "signal", "Send a signal to the jobs that wait for it.", "signal" },
  { "stats", "Show each queue's depths, oldest job and totals.", "overview" },
  { "top", "Watch queues and workers, live.", "top" },
  { "workers", "List live workers and what they are running.", "overview" },
  { "schedules", "List schedules.", "overview" },
  { "groups", "List a queue's groups, the fullest first.", "groups" },
  { "limiters", "List the limiters, and their busiest keys.", "limiters" },
  { "show", "Show jobs by id.", "jobs" },
  { "list", "List a queue's jobs in one state.", "jobs" },
  { "find", "List the jobs with a tag, in every queue and state.", "jobs" },
  { "log", "Print a job's log.", "story" },
  { "errors", "Group dead jobs, and those in backoff, by name and message.", "jobs" },
  { "retry", "Revive dead jobs.", "control" },
  { "promote", "Make delayed jobs, those in backoff too, due now.", "control" },
  { "cancel", "Cancel live jobs, by id or by tag.", "control" },
  { "delete", "Remove dead or kept records.", "control" },
  { "purge", "Delete all of a queue's jobs in one state.", "control" },
  { "destroy", "Remove a queue and all of its keys.", "control" },
  { "export", "Write a queue's jobs and settings as JSON Lines.", "export" },
  { "import", "Add what an export has to a queue.", "import" },
  { "pause", "Stop workers fetching from queues.", "control" },
  { "resume", "Undo pause.", "control" },
  { "unschedule", "Remove a schedule.", "control" },
  { "configure", "Show or change a queue's settings.", "configure" },
  { "doctor", "Check that Redis is fit to keep jobs.", "doctor" },
  { "metrics", "Print Prometheus metrics.", "overview" },
  { "web", "Serve the dashboard on this machine.", "web" },
}

---@param entry string[]
---@return jobq.Command
local function load_command(entry)
  local module = require("jobq.cli." .. entry[3])
  return entry[3] == entry[1] and module or module[entry[1]]
end

--- Loads only the commands whose names are among the words.
---@param words string[]
---@return any parser
local function build_parser(words)
  local named = {}
  for _, word in ipairs(words) do
    named[word] = true
  end
  local parser = argparse("jobq", "Run, feed and inspect jobq's queues.")
  parser:usage("Usage: jobq <command> [<arguments>] [<options>]"):command_target("command"):help_max_width(100)
  parser:epilog("'jobq <command> --help' describes a command. Exit status: 0 success, 1 failure, 2 misuse.")
  parser:flag("--version", "Print the version and exit."):action(function()
    output.line("jobq %s", require("jobq").version)
    os.exit(exit.OK)
  end)
  connection.describe(parser)
  for _, entry in ipairs(COMMANDS) do
    local command = parser:command(entry[1], entry[2]):summary(entry[2]):target("is_" .. entry[1])
    command:epilog("'jobq --help' lists the connection options, such as --url.")
    if named[entry[1]] then
      load_command(entry).describe(command)
    end
  end
  function parser.error(command, message)
    -- argparse quotes the word that it stumbled on, which may be a URL with a password.
    io.stderr:write(command:get_usage(), "\n\n")
    local shown = message:gsub(":/.*@", "://...@"):gsub("password=.*", "password=..."):gsub("\n", ". ")
    local dashed = message:find("^unknown option '%-%d") or message:find("does not take arguments")
    exit.misuse("%s%s", shown, dashed and "; put -- before an id that starts with a dash" or "")
  end
  return parser
end

--- argparse would take the negative number in `--priority -5` for an option.
---@param words string[]
---@return string[]
local function attach_negatives(words)
  local joined = {}
  for _, word in ipairs(words) do
    if word:find("^%-%d") and (joined[#joined] or ""):find("^%-%-[%a-]+$") then
      joined[#joined] = joined[#joined] .. "=" .. word
    else
      joined[#joined + 1] = word
    end
  end
  return joined
end

---@param words string[]
---@param launcher string[]
---@return integer?
local function dispatch(words, launcher)
  local parser = build_parser(words)
  if not words[1] then
    io.stderr:write(parser:get_help(), "\n")
    return exit.MISUSE
  end
  local args = parser:parse(words[1] == "help" and { words[2] or "--help", "--help" } or attach_negatives(words))
  for _, entry in ipairs(COMMANDS) do
    if entry[1] == args.command then
      return load_command(entry).run(args, connection.options(args), launcher)
    end
  end
end

---@param words string[] the command line
---@param launcher string[] the words that start this command again
---@return integer status
function cli.main(words, launcher)
  local ok, result = xpcall(dispatch, exit.explain, words, launcher)
  if ok then
    return result or exit.OK
  end
  local ending = result --[[@as jobq.Exit]]
  output.note("%s", ending.message)
  io.stderr:write(ending.traceback or "")
  return ending.status
end

return cli
