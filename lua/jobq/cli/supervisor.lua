-- The main loop of jobq work. It never loads the app or talks to Redis, so neither can stall it. It hears of its
-- children and of the operator through signals and messages, and passes those on to the pool.
local Children = require("jobq.cli.supervisor.processes")
local Inbox = require("jobq.cli.supervisor.inbox")
local Pool = require("jobq.cli.supervisor.pool")
local core = require("jobq.core")
local exit = require("jobq.cli.exit")
local files = require("jobq.cli.supervisor.files")
local process = require("jobq.process")

local STOP_SIGNALS = { TERM = true, INT = true, QUIT = true }

---@alias jobq.SupervisorLog fun(level: string, format: string, ...: any)

---@class jobq.SupervisorOptions
---@field argv string[] starts a child
---@field processes integer
---@field load_timeout number
---@field pid_file? string
---@field health_file? string

---@class jobq.Supervisor
---@field options jobq.SupervisorOptions
---@field log jobq.SupervisorLog
---@field children jobq.Children
---@field pool jobq.WorkerPool
---@field inbox jobq.Inbox for the children
---@field requests? jobq.Inbox for jobq reload
---@field waiting string[] the inboxes of those who wait for the reload
---@field health_problem? string
---@field interrupted? boolean
local Supervisor = {}
Supervisor.__index = Supervisor

---@param options jobq.SupervisorOptions
---@param sink fun(level: string, message: string)
---@return jobq.Supervisor
function Supervisor.new(options, sink)
  local self = setmetatable({ options = options, waiting = {}, inbox = exit.unless(Inbox.open()) }, Supervisor)
  function self.log(level, format, ...)
    sink(level, format:format(...))
  end
  self.children = Children.new(options.argv, self.log)
  self.pool = Pool.new(self.children, options, function(problem)
    for _, name in ipairs(self.waiting) do
      self:answer(name, problem)
    end
    self.waiting = {}
  end)
  return self
end

---@param name string the inbox of a jobq reload
---@param problem? string
function Supervisor:answer(name, problem)
  self.inbox:try_send(name, { kind = "reload_ended", problem = problem })
end

---@param child jobq.ChildProcess
---@param message table
function Supervisor:on_message(child, message)
  if message.kind == "loaded" and not child.terminated then
    child.deadline = nil -- What follows may wait for Redis, which is no fault of the app.
  elseif message.kind == "ready" and not child.killed then
    self.pool:on_ready(child, message.time_to_stop, message.outage)
  elseif message.kind == "reach" then
    child.reaches = message.reaches
  elseif message.kind == "leasing" then
    child.lease = message.lease
  elseif message.kind == "finished" then
    child.lease = nil
  elseif message.kind == "failed" then
    child.problem = message.problem
  elseif message.kind == "had_jobs" and child.slot then
    -- The worker died with a job in hand, so the app runs, and waiting would only hold up the other jobs.
    Pool.reset_backoff(child.slot)
  end
end

function Supervisor:take_messages()
  local by_pid = self.children.by_pid
  local function is_child(pid)
    return by_pid[pid]
  end
  for message, sender in self.inbox:messages(is_child) do
    self:on_message(by_pid[sender], message)
  end
end

function Supervisor:take_requests()
  local function is_allowed(_, is_own_user_or_root)
    return is_own_user_or_root
  end
  for request in self.requests:messages(is_allowed) do
    if request.kind == "reload" and self.pool.stopping then
      self:answer(request.reply_to, "the supervisor is stopping")
    elseif request.kind == "reload" then
      self.pool:reload()
      table.insert(self.waiting, request.reply_to)
      if not self.pool.reloading then
        self:answer(table.remove(self.waiting), "no process could be started")
      end
    end
  end
end

---@param signal string
---@param sender integer
function Supervisor:on_signal(signal, sender)
  local children, stopping = self.children, self.pool.stopping
  if signal == "USR1" and children.by_pid[sender] then
    children.by_pid[sender].is_stuck = true
    children:kill(children.by_pid[sender], "its handler is stuck, and cannot be interrupted")
  elseif signal == "INT" and stopping then
    self.interrupted = true
    for _, child in pairs(children.by_pid) do
      children:kill(child, "interrupted while draining")
    end
  elseif STOP_SIGNALS[signal] and not stopping then
    self.log("info", "stopping: the workers finish their current jobs")
    self.pool:stop()
  elseif signal == "HUP" and not stopping then
    self.pool:reload()
  end
end

--- Waits for something to happen, then takes all that has.
---@param seconds number
function Supervisor:take_events(seconds)
  local signal, sender = process.await_signal(seconds)
  while signal do
    self:on_signal(signal, sender)
    signal, sender = process.await_signal(0)
  end
  self:take_messages()
  if self.requests then
    self:take_requests()
  end
  for pid, change, number in process.next_child_change do
    self:take_messages() -- A child's last messages are handled before its end.
    local child = self.children.by_pid[pid] -- As process 1 of a container, this also reaps orphans.
    if child and (change == "stopped" or change == "continued") then
      child.frozen = change == "stopped"
    elseif child then
      self.children:remove(child)
      if child.role == "worker" then
        self.pool:on_end(child, change, number)
      end
    end
  end
end

---@return number due
function Supervisor:report_health()
  if not self.options.health_file then
    return math.huge
  end
  local problem = files.write_health(self.options.health_file, self.pool:health())
  if problem and problem ~= self.health_problem then
    self.log("error", "%s", problem)
  end
  self.health_problem = problem
  return core.now() + files.HEALTH_INTERVAL
end

function Supervisor:open_inboxes()
  local problem
  self.requests, problem = Inbox.open(Inbox.name_of_supervisor(core.pid()))
  if not self.requests then
    self.log("warn", "jobq reload will not reach this supervisor, though SIGHUP will: %s", problem)
  end
  for _, inbox in ipairs({ self.inbox, self.requests }) do
    exit.unless(inbox.socket:signal_arrivals())
  end
end

--- Ends the command if a file cannot be written, or belongs to a supervisor that is running.
function Supervisor:create_files()
  local pid_file, health_file = self.options.pid_file, self.options.health_file
  local owner = pid_file and files.read_pid(pid_file)
  if owner and owner ~= core.pid() and self.inbox:reaches(Inbox.name_of_supervisor(owner)) then
    exit.fail("%s belongs to supervisor %d, which is running", pid_file, owner)
  end
  local problem = health_file and files.write_health(health_file, self.pool:health())
    or pid_file and files.write_pid(pid_file)
  if problem then
    exit.fail("%s", problem)
  end
end

function Supervisor:remove_files()
  for _, option in ipairs({ "pid_file", "health_file" }) do
    if self.options[option] then
      os.remove(self.options[option])
    end
  end
end

---@return integer status
function Supervisor:run()
  local pool = self.pool
  self:take_events(0) -- From here on, signals wait for their turn.
  self:open_inboxes()
  self:create_files()
  self.log("info", "starting %d worker process%s", #pool.slots, pool.slots[2] and "es" or "")
  self:take_events(0) -- A request that came before its inbox raised signals is taken here.
  while not pool.stopping or next(self.children.by_pid) do
    pool:check_reload()
    local due = pool:fill()
    self:take_events(math.min(due, self.children:kill_late(), self:report_health()) - core.now())
  end
  self:remove_files()
  self.log("info", "stopped")
  return (self.interrupted or pool.gave_up) and exit.FAILURE or exit.OK
end

return Supervisor
