-- jobq reload: asks a supervisor to reload, and waits for how that ends.
local Inbox = require("jobq.cli.supervisor.inbox")
local core = require("jobq.core")
local exit = require("jobq.cli.exit")
local files = require("jobq.cli.supervisor.files")
local output = require("jobq.cli.output")
local process = require("jobq.process")
local values = require("jobq.cli.values")

local reload = {}

local POLL_INTERVAL = 0.05

function reload.describe(command)
  command:description("Reload a running jobq work, and wait: exits 0 once the new workers run, or 1 with the error.")
  command:option("--pid", "The supervisor's process id."):argname("<n>"):convert(values.whole(1, 2147483647))
  command:option("--pid-file", "The --pid-file of jobq work."):argname("<path>")
  command:option("--wait-timeout", "Give up waiting; the reload goes on."):argname("<time>"):convert(values.period)
end

---@param inbox jobq.Inbox
---@param pid number
---@param deadline number
---@return table answer
local function await_answer(inbox, pid, deadline)
  local next_answer = inbox:messages(function(sender)
    return sender == pid
  end)
  while true do
    local running = inbox:reaches(Inbox.name_of_supervisor(pid))
    local answer = next_answer()
    if answer then
      return answer
    elseif not running then
      exit.fail("supervisor %d ended during the reload", pid)
    elseif core.now() >= deadline then
      exit.fail("the reload has not ended within --wait-timeout, and goes on")
    end
    core.sleep(POLL_INTERVAL)
  end
end

function reload.run(args)
  if (args.pid == nil) == (args.pid_file == nil) then
    exit.misuse("name the supervisor with either --pid or --pid-file")
  end
  local pid = args.pid or exit.unless(files.read_pid(args.pid_file))
  local inbox = exit.unless(Inbox.open())
  -- A supervisor ignores other users, so say now what would otherwise be silence.
  local allowed, refusal = process.kill(pid, "NONE")
  if not allowed then
    exit.fail("cannot reach process %d: %s", pid, refusal)
  end
  local sent, _, code = inbox:try_send(Inbox.name_of_supervisor(pid), { kind = "reload", reply_to = inbox.name })
  if code == "full" then
    exit.fail("supervisor %d is not taking requests; is it stopped?", pid)
  elseif not sent then
    exit.fail("process %d is not a supervisor of jobq work that takes requests", pid)
  end
  local answer = await_answer(inbox, pid, core.now() + (args.wait_timeout or math.huge))
  if answer.problem then
    exit.fail("the reload failed: %s", answer.problem)
  end
  output.line("reloaded")
end

return reload
