-- A supervisor's child processes: how each is started and ended, and the deadlines by which it is killed.
local core = require("jobq.core")
local process = require("jobq.process")

local EXIT_MARGIN = 5 -- seconds beyond the time that a worker says it needs to stop

---@class jobq.ChildProcess
---@field pid integer
---@field role "worker"|"evictor"
---@field started number
---@field deadline? number when it is killed
---@field if_late? string the reason to give then
---@field terminated? boolean it has been told to stop
---@field killed? string why
---@field reaches? boolean Redis answers it
---@field is_stuck? boolean a handler has not obeyed its timeout
---@field frozen? boolean it is stopped, as by SIGSTOP
---@field slot? jobq.Slot the worker's own, or that of the worker whose lease is evicted
---@field generation? integer how many reloads there had been at its start
---@field time_to_stop? number seconds; a worker is ready once this is known
---@field lease? table what an evictor needs to know; nil once the worker has given up its leases by itself
---@field problem? string why the worker says it failed

---@class jobq.Children
---@field by_pid table<integer, jobq.ChildProcess>
---@field argv string[]
---@field log jobq.SupervisorLog
local Children = {}
Children.__index = Children

---@param argv string[] starts a child
---@param log jobq.SupervisorLog
---@return jobq.Children
function Children.new(argv, log)
  return setmetatable({ by_pid = {}, argv = argv, log = log }, Children)
end

--- A session of its own keeps a terminal's Ctrl-C from the programs that a handler runs, and lets them be killed
--- with their worker.
---@param role "worker"|"evictor"
---@param seconds number until its first deadline
---@param if_late string
---@return jobq.ChildProcess?
function Children:spawn(role, seconds, if_late)
  local pid, problem = process.spawn(self.argv, nil, "KILL", "new_session")
  if not pid then
    return self.log("error", "cannot start a process: %s", problem)
  end
  local now = core.now()
  self.by_pid[pid] = { pid = pid, role = role, started = now, deadline = now + seconds, if_late = if_late }
  return self.by_pid[pid]
end

--- Tells a worker to stop. Telling it again moves its deadline, for one that has become ready meanwhile.
---@param child jobq.ChildProcess
function Children.terminate(child)
  child.terminated = true
  child.if_late = "it did not stop within its grace period"
  child.deadline = core.now() + (child.time_to_stop or 0) + EXIT_MARGIN
  process.kill(child.pid, "TERM")
end

---@param child jobq.ChildProcess
---@param why string
function Children:kill(child, why)
  if not child.killed then
    child.killed = why
    child.deadline = nil
    process.kill(child.pid, "KILL")
    self.log("warn", "killed %s %d: %s", child.role, child.pid, why)
  end
end

---@return number due the next deadline
function Children:kill_late()
  local due = math.huge
  for _, child in pairs(self.by_pid) do
    if child.deadline and core.now() >= child.deadline then
      self:kill(child, child.if_late)
    end
    due = math.min(due, child.deadline or due)
  end
  return due
end

--- Forgets a child that has ended, and kills the programs that it left behind.
---@param child jobq.ChildProcess
function Children:remove(child)
  self.by_pid[child.pid] = nil
  process.kill_group(child.pid)
end

---@return jobq.ChildProcess[]
function Children:workers()
  local workers = {}
  for _, child in pairs(self.by_pid) do
    if child.role == "worker" then
      workers[#workers + 1] = child
    end
  end
  return workers
end

return Children
