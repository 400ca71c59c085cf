-- The methods of a Lab that start programs, and the process that they return.
local system = require("jobq.process")
local eventually = require("spec.support.eventually")
local files = require("spec.support.files")

local Process = {}
Process.__index = Process

function Process:output()
  return files.read(self.log)
end

--- Waits until the output has `count` lines, and returns all that it has.
function Process:await_lines(count)
  return eventually(function()
    local lines = {}
    for line in self:output():gmatch("([^\n]*)\n") do
      lines[#lines + 1] = line
    end
    return #lines >= (count or 1) and lines, self:output()
  end)
end

function Process:signal(name)
  assert(not self.how and system.kill(self.pid, name))
end

function Process:ended()
  if not self.how then
    self.how, self.status = system.reap(self.pid)
  end
  return self.how
end

--- Returns "exit" and the status, or "signal" and its number.
function Process:wait(seconds)
  eventually(function()
    return self:ended(), self:output()
  end, seconds or 60)
  return self.how, self.status
end

function Process:kill()
  if not self:ended() then
    system.kill(self.pid, "KILL")
    self.how, self.status = system.wait(self.pid)
  end
end

local Lab = {}

--- Starts a program. Its standard output and error are `process:output()`.
function Lab:spawn(argv)
  local process = setmetatable({ log = self:path(".log") }, Process)
  process.pid = assert(system.spawn(argv, process.log))
  self:defer(function()
    process:kill()
  end)
  return process
end

--- Runs a shell command to its end. Returns its output and its exit status.
function Lab:shell(command, seconds)
  local process = self:spawn({ "/bin/sh", "-c", command })
  local how, status = process:wait(seconds)
  return process:output(), how == "exit" and status or 128 + status
end

return Lab
