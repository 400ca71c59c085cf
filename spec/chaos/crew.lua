-- The producer and worker processes of one stage, on both runtimes, and the faults that strike a worker.
local Lab = require("spec.support.lab")
local core = require("jobq.core")
local ledger = require("spec.chaos.ledger")
local to_source = require("spec.support.to_source")

local WORKERS, PRODUCERS = 4, 2
local LEASE = 2
local STOPPED_FOR = 2 * LEASE -- long enough for the others to take its jobs
local RUNTIMES = { "lua5.4", "luajit" }

---@class chaos.Member
---@field name string
---@field process table
---@field enough? string a file that a producer makes once its share is accepted
---@field stopped_at? number

---@class chaos.Crew
---@field lab table
---@field dir string
---@field options table the clients'
---@field random table
---@field note fun(...: string|number)
---@field ledgers string[]
---@field workers chaos.Member[]
---@field producers chaos.Member[]
local Crew = {}
Crew.__index = Crew

---@param lab table
---@param dir string for the ledgers and logs
---@param options table
---@param random table
---@return chaos.Crew
function Crew.new(lab, dir, options, random)
  local self = setmetatable({ lab = lab, dir = dir, options = options, random = random }, Crew)
  self.ledgers, self.workers, self.producers = { dir .. "/faults.ledger" }, {}, {}
  self.note = ledger.writer(self.ledgers[1])
  for i = 1, WORKERS do
    self.workers[i] = self:start_worker()
  end
  return self
end

--- `launch` gets the new member's name, the path of its ledger, and its runtime.
---@param prefix string of its name
---@param launch fun(name: string, ledger_path: string, runtime: string): table
---@return chaos.Member
function Crew:add_member(prefix, launch)
  local name = prefix .. #self.ledgers
  local ledger_path = Lab.write(("%s/%s.ledger"):format(self.dir, name), "")
  table.insert(self.ledgers, ledger_path)
  local process = launch(name, ledger_path, RUNTIMES[#self.ledgers % 2 + 1])
  self.lab:defer(function()
    Lab.write(("%s/%s.log"):format(self.dir, name), process:output())
  end)
  return { name = name, process = process }
end

---@return chaos.Member
function Crew:start_worker()
  return self:add_member("w", function(name, ledger_path, runtime)
    return self.lab:worker([[error("an unknown job")]], {
      client = self.options,
      lease = LEASE,
      interpreter = { runtime },
      setup = ([[require("spec.chaos.worker")(worker, %q, %q)]]):format(name, ledger_path),
    })
  end)
end

---@param plan table
---@return chaos.Member
function Crew:start_producer(plan)
  local producer = self:add_member("p", function(name, ledger_path, runtime)
    plan.name, plan.ledger, plan.options = name, ledger_path, self.options
    local path = Lab.write(self.lab:path(".lua"), "return " .. to_source(plan))
    return self.lab:spawn({ runtime, "spec/chaos/producer.lua", path })
  end)
  producer.enough = plan.enough
  return producer
end

---@param jobs integer to have accepted, at least
---@param rate number a second
function Crew:produce(jobs, rate)
  for i = 1, PRODUCERS do
    self.producers[i] = self:start_producer({
      jobs = math.ceil(jobs / PRODUCERS),
      rate = rate / PRODUCERS,
      seed = self.random:pick(1000000),
      stop = self.lab.dir .. "/stop",
      enough = self.lab:path(".enough"),
    })
  end
end

---@return boolean
function Crew:has_produced_enough()
  for _, producer in ipairs(self.producers) do
    if not os.rename(producer.enough, producer.enough) then
      return false
    end
  end
  return true
end

--- Wakes the stopped workers whose time is up, and raises if a process has ended by itself.
---@param all? boolean
function Crew:tend(all)
  for _, worker in ipairs(self.workers) do
    if worker.stopped_at and (all or core.now() > worker.stopped_at + STOPPED_FOR) then
      worker.process:signal("CONT")
      self.note("fault", "stop", worker.name, worker.stopped_at)
      worker.stopped_at = nil
    end
  end
  for _, members in ipairs({ self.workers, self.producers }) do
    for _, member in ipairs(members) do
      assert(not member.process:ended(), member.name .. " ended by itself: " .. member.process:output():sub(-2000))
    end
  end
end

--- Waits for a worker to be in a job, if one will be soon: a fault on an idle worker shows nothing.
---@return integer position
function Crew:victim()
  local position, deadline = self.random:pick(WORKERS), core.now() + 0.5
  while true do
    position = position % WORKERS + 1
    local worker = self.workers[position]
    local file = assert(io.open(("%s/%s.ledger"):format(self.dir, worker.name)))
    file:seek("end", -100)
    local busy = file:read("*a"):find(" start %S+ %S+\n$")
    file:close()
    if not worker.stopped_at and (busy or core.now() > deadline) then
      return position
    end
    core.sleep(0.002)
  end
end

function Crew:kill()
  local position = self:victim()
  local worker, since = self.workers[position], core.now()
  worker.process:kill()
  self.note("fault", "kill", worker.name, since)
  self.workers[position] = self:start_worker()
end

--- At most two workers are stopped at a time.
function Crew:stop()
  Lab.eventually(function()
    self:tend()
    local stopped = 0
    for _, worker in ipairs(self.workers) do
      stopped = stopped + (worker.stopped_at and 1 or 0)
    end
    return stopped < 2
  end)
  local worker = self.workers[self:victim()]
  worker.stopped_at = core.now()
  worker.process:signal("STOP")
end

---@param member chaos.Member
local function await_exit(member)
  local how, status = member.process:wait()
  assert(how == "exit" and status == 0, member.name .. " ended badly: " .. member.process:output():sub(-2000))
end

--- A count of workers would include a killed one until its lease ends, and SIGTERM kills one that is still starting.
---@param client table
---@return boolean
function Crew:all_workers_listed(client)
  local listed = {}
  for _, worker in ipairs(assert(client:workers())) do
    listed[worker.pid] = true
  end
  for _, worker in ipairs(self.workers) do
    if not listed[worker.process.pid] then
      return false
    end
  end
  return true
end

--- Stops the producers, lets the workers empty the queue, stops them, and notes the totals.
---@param client table
function Crew:finish(client)
  local queue = client:queue("q")
  self:tend()
  Lab.write(self.lab.dir .. "/stop", "")
  for _, producer in ipairs(self.producers) do
    await_exit(producer)
  end
  self.producers = {}
  -- A job that is stranded is for the checker to name.
  local deadline = core.now() + 60
  repeat
    core.sleep(0.1)
    self:tend()
    local stats = assert(queue:stats())
  until stats.waiting + stats.delayed + stats.running == 0 and self:all_workers_listed(client) or core.now() > deadline
  self:tend(true)
  for _, worker in ipairs(self.workers) do
    worker.process:signal("TERM")
    await_exit(worker)
  end
  for name, total in pairs(assert(queue:stats()).totals) do
    self.note("total", name, total)
  end
end

return Crew
