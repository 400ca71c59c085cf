-- Starts the workers and producers of a crew. A worker in nginx has the same methods as one in a process of its own.
local Lab = require("spec.support.lab")
local Nginx = require("spec.support.nginx")
local merged = require("spec.support.merged")
local poison = require("spec.chaos.poison")
local process = require("jobq.process")
local to_source = require("spec.support.to_source")
local workloads = require("spec.chaos.workloads")

local members = {}

local CONCURRENCY = { concurrent = 20, nginx = 20 }

local IN_NGINX = [[
init_worker_by_lua_block {
  local worker = require("app").client:worker(%s)
  require("spec.chaos.worker")(worker, %s)
  assert(worker:start())
}
]]

---@class chaos.Member
---@field name string
---@field ledger string
---@field kind? string of a worker
---@field interpreter string[]
---@field process? table
---@field nginx? table
---@field stopped_at? number
local Member = {}
Member.__index = Member

function Member:pid()
  return self.process and self.process.pid
    or tonumber(Lab.eventually(function()
      return self.nginx:worker_pids()[1]
    end))
end

function Member:signal(name)
  assert(process.kill(self:pid(), name))
end

function Member:log()
  return self.process and self.process:output() or self.nginx:log()
end

function Member:was_poisoned()
  return self.process and self.process:ended() and Lab.read(self.ledger):find(" fault poison ", 1, true)
end

function Member:assert_alive()
  if self.process and self.process:ended() and not self:was_poisoned() then
    error(self.name .. " ended by itself: " .. self:log():sub(-2000))
  end
end

--- nginx replaces its worker process by itself.
function Member:kill()
  if self.process then
    return self.process:kill()
  end
  local pid = self:pid()
  self:signal("KILL")
  self.nginx:await_log(("worker process %d exited on signal 9"):format(pid))
end

function Member:await_exit()
  local how, status = self.process:wait()
  assert(how == "exit" and status == 0 or self:was_poisoned(), self.name .. " ended badly: " .. self:log():sub(-2000))
end

--- Lets a worker finish its jobs and end.
function Member:drain()
  if self.process then
    self:signal("TERM")
    return self:await_exit()
  end
  self.nginx:stop("QUIT")
  for line, how in self:log():gmatch("(worker process %d+ exited ([^\n]*))") do
    assert(how == "with code 0" or how == "on signal 9", line)
  end
end

---@param lab table
---@param member chaos.Member its fields
---@param client table options
---@param lease number
---@return chaos.Member
function members.worker(lab, member, client, lease)
  local options = { queues = {}, lease = lease, concurrency = CONCURRENCY[member.kind] }
  for _, workload in ipairs(workloads) do
    options.queues[workload.queue] = 1
  end
  local context = to_source({ name = member.name, kind = member.kind, ledger = member.ledger, lease = lease })
  if member.kind == "nginx" then
    local http, init = IN_NGINX:format(to_source(options), context), [[require("spec.chaos.worker")]]
    member.nginx = Nginx.start(lab, { client = client, http = http, init = init })
  else
    options.queues[poison.QUEUE] = 1
    local setup = ([[require("spec.chaos.worker")(worker, %s)]]):format(context)
    options = merged(options, { client = client, interpreter = member.interpreter, setup = setup })
    member.process = lab:worker([[error("an unknown job")]], options)
  end
  return setmetatable(member, Member)
end

---@param lab table
---@param member chaos.Member its fields
---@param plan table
---@return chaos.Member
function members.producer(lab, member, plan)
  member.plan = merged(plan, { name = member.name, ledger = member.ledger, stop = lab:path(), count = lab:path() })
  local argv = merged(member.interpreter)
  table.insert(argv, "spec/chaos/producer.lua")
  table.insert(argv, Lab.write(lab:path(".lua"), "return " .. to_source(member.plan)))
  member.process = lab:spawn(argv)
  return setmetatable(member, Member)
end

return members
