-- The producers and workers of one stage, on both runtimes, and the faults that strike a worker.
local Lab = require("spec.support.lab")
local core = require("jobq.core")
local ledger = require("spec.chaos.ledger")
local leftovers = require("spec.chaos.leftovers")
local members = require("spec.chaos.members")
local merged = require("spec.support.merged")
local poison = require("spec.chaos.poison")
local workloads = require("spec.chaos.workloads")

local KINDS = { "serial", "concurrent", "batch", "serial", "nginx" }
local PRODUCERS = 2
local MAX_UNLUCKY_ROUNDS = 6 -- Of 20 s each. Half of a fatal job's runs succeed, and a run takes 1.6 leases at most.
local RUNTIMES = { "lua5.4", "luajit" }

---@class chaos.Crew
---@field lab table
---@field scene chaos.Scene
---@field client table one that outlasts the faults
---@field random table
---@field dir? string for the ledgers and logs; without it none are kept
---@field note fun(...: string|number)
---@field ledgers string[]
---@field workers chaos.Member[]
---@field producers chaos.Member[]
---@field counts string[] the files in which producers have counted accepted jobs
---@field started integer members so far
---@field poison_id? string of the poison job that is live
local Crew = { LEASE = 2 }
Crew.__index = Crew

local STOPPED_FOR = 2 * Crew.LEASE -- long enough for the others to take its jobs

---@param lab table
---@param scene chaos.Scene
---@param random table
---@param dir? string
---@return chaos.Crew
function Crew.new(lab, scene, random, dir)
  local self = setmetatable({
    lab = lab,
    scene = scene,
    random = random,
    dir = dir,
    client = lab:connect(merged(scene.options, { timeout = 20 })),
    started = 0,
    ledgers = {},
    workers = {},
    producers = {},
    counts = {},
  }, Crew)
  self.note = ledger.writer(self:new_ledger("faults"))
  for _, workload in ipairs(workloads) do
    local common = { partitions = scene.partitions or 1, foreign_options = { keep = 1 } }
    assert(self.client:queue(workload.queue):configure(merged(common, workload.settings)))
  end
  self:call_workloads("begin")
  for i, kind in ipairs(KINDS) do
    self.workers[i] = self:start_worker(kind)
  end
  return self
end

--- Calls a hook of each workload that has it.
---@param hook string
function Crew:call_workloads(hook)
  for _, workload in ipairs(workloads) do
    if workload[hook] then
      workload[hook](self.client:queue(workload.queue))
    end
  end
end

---@param name string
---@return string path
function Crew:new_ledger(name)
  table.insert(self.ledgers, self.dir and Lab.write(("%s/%s.ledger"):format(self.dir, name), "") or "/dev/null")
  return self.ledgers[#self.ledgers]
end

---@param prefix string of its name
---@return chaos.Member
function Crew:new_member(prefix)
  self.started = self.started + 1
  local name = prefix .. self.started
  local interpreter = { RUNTIMES[self.started % 2 + 1] }
  local member = { name = name, ledger = self:new_ledger(name), interpreter = interpreter }
  self.lab:defer(function()
    if self.dir and member.log then
      Lab.write(("%s/%s.log"):format(self.dir, name), member:log())
    end
  end)
  return member
end

---@param kind string
---@param lease? number
---@return chaos.Member
function Crew:start_worker(kind, lease)
  local member = self:new_member(kind)
  member.kind = kind
  return members.worker(self.lab, member, self.scene.options, lease or Crew.LEASE)
end

---@return chaos.Member
function Crew:start_producer()
  local plan = merged(self.plan, { seed = self.random:pick(1000000) })
  local producer = members.producer(self.lab, self:new_member("p"), plan)
  table.insert(self.counts, producer.plan.count)
  return producer
end

---@param rate number jobs a second
---@param plan? table further fields of chaos.ProducerPlan
function Crew:produce(rate, plan)
  local fixed = { options = self.scene.options, share = 1 / PRODUCERS }
  self.plan = merged(fixed, { rate = rate / PRODUCERS, bulk_one_in = 4, slow_one_in = 50 }, plan)
  for i = 1, PRODUCERS do
    self.producers[i] = self:start_producer()
  end
end

---@return integer
function Crew:accepted()
  local sum = 0
  for _, path in ipairs(self.counts) do
    sum = sum + (tonumber(Lab.read(path)) or 0)
  end
  return sum
end

--- Wakes the stopped workers whose time is up, replaces those that were poisoned, and raises if any other process has
--- ended by itself.
---@param all? boolean
function Crew:tend(all)
  for position, worker in ipairs(self.workers) do
    if worker:was_poisoned() then
      self.workers[position] = self:start_worker(worker.kind)
    elseif worker.stopped_at and (all or core.now() > worker.stopped_at + STOPPED_FOR) then
      worker:signal("CONT")
      self.note("fault", "stop", worker.name, worker.stopped_at)
      worker.stopped_at = nil
    end
    worker:assert_alive()
  end
  for _, producer in ipairs(self.producers) do
    producer:assert_alive()
  end
end

--- Waits until `probe` holds, and looks after the workers and the queues meanwhile. Returns whether it did.
---@param seconds number
---@param probe fun(): any
---@return boolean
function Crew:await(seconds, probe)
  local deadline = core.now() + seconds
  repeat
    self:tend()
    self:call_workloads("tend")
    poison.tend(self)
    if probe() then
      return true
    end
    core.sleep(0.05)
  until core.now() > deadline
  return false
end

--- A count of workers would include a killed one until its lease ends, and SIGTERM kills one that is still starting.
---@param worker chaos.Member
function Crew:await_listed(worker)
  local listed = self:await(30, function()
    local pid = worker:pid()
    if worker:was_poisoned() then
      return true
    end
    for _, found in ipairs(worker.stopped_at and {} or assert(self.client:workers())) do
      if found.pid == pid then
        return true
      end
    end
  end)
  assert(listed, worker.name .. " is not among the workers")
end

--- Takes the workers in turn from a random one. If one is in a job soon it is that one: a fault on an idle worker shows
--- nothing.
---@return integer position
function Crew:victim()
  local position, began = self.random:pick(#self.workers), core.now()
  while true do
    local worker = self.workers[position]
    local file = assert(io.open(worker.ledger))
    file:seek("end", -100)
    local busy = file:read("*a"):find(" start %S+ %S+\n$")
    file:close()
    if not worker.stopped_at and (busy or core.now() > began + 0.4) then
      return position
    elseif worker.stopped_at or core.now() > began + 0.2 then
      position = position % #self.workers + 1
    end
    core.sleep(0.002)
  end
end

function Crew:kill()
  local position = self:victim()
  local worker, since = self.workers[position], core.now()
  worker:kill()
  self.note("fault", "kill", worker.name, since)
  if not worker.nginx then
    self.workers[position] = self:start_worker(worker.kind)
  end
end

function Crew:poison()
  poison.enqueue(self)
end

--- At most two workers are stopped at a time.
function Crew:stop()
  self:await(2 * STOPPED_FOR, function()
    local stopped = 0
    for _, worker in ipairs(self.workers) do
      stopped = stopped + (worker.stopped_at and 1 or 0)
    end
    return stopped < 2
  end)
  local worker = self.workers[self:victim()]
  worker.stopped_at = core.now()
  worker:signal("STOP")
end

--- Replaces a worker as a deploy does: by SIGTERM, or by a reload of nginx.
function Crew:deploy()
  local position = self:victim()
  local worker = self.workers[position]
  self:await_listed(worker)
  local since = core.now()
  if worker:was_poisoned() then
    return
  elseif worker.nginx then
    Lab.eventually(worker.nginx:reload())
  else
    self.workers[position] = self:start_worker(worker.kind)
    worker:drain()
  end
  self.note("fault", "deploy", worker.name, since)
end

---@param producer chaos.Member
local function stop_producer(producer)
  Lab.write(producer.plan.stop, "")
  producer:await_exit()
end

--- Counts the jobs in all queues that are not finished, and the times that jobs have died.
---@return integer unfinished
---@return integer deaths
function Crew:backlog()
  local count, deaths = 0, 0
  for _, workload in ipairs(workloads) do
    local stats = assert(self.client:queue(workload.queue):stats())
    count = count + stats.waiting + stats.delayed + stats.running + stats.dead + stats.blocked
    deaths = deaths + stats.totals.died
  end
  return count, deaths
end

--- Waits for as long as the workers get nearer to empty queues. A death counts as that, because a fatal job is retried
--- until a run is lucky. A job that is stranded, or that keeps dying, is for the checker to name.
function Crew:await_empty()
  local least, deaths, rounds_in_vain = math.huge, 0, 0
  repeat
    local least_before, deaths_before = least, deaths
    self:await(20, function()
      local count
      count, deaths = self:backlog()
      least = math.min(least, count)
      return least == 0
    end)
    rounds_in_vain = least < least_before and 0 or rounds_in_vain + 1
  until least == 0 or rounds_in_vain >= (deaths > deaths_before and MAX_UNLUCKY_ROUNDS or 1)
end

--- Waits until the leases of killed workers have been ended, which only a running worker does.
function Crew:await_reaping()
  self:await(10 * Crew.LEASE, function()
    local holders, count = {}, 0
    for _, key in ipairs(leftovers(self.scene.primaries())) do
      local worker = key:match(":lease:(.*)")
      if worker and not holders[worker] then
        holders[worker] = true
        count = count + 1
      end
    end
    return count <= #self.workers
  end)
end

--- Stops the producers, lets the workers empty the queues, stops them, and notes the totals.
function Crew:finish()
  self:tend()
  self:call_workloads("finish")
  for _, producer in ipairs(self.producers) do
    stop_producer(producer)
  end
  self.producers = {}
  self:await(60 * Crew.LEASE, function()
    return not self.poison_id
  end)
  self:await_empty()
  for _, worker in ipairs(self.workers) do
    self:await_listed(worker)
  end
  self:await_reaping()
  for _, worker in ipairs(self.workers) do
    worker:drain()
  end
  for _, workload in ipairs(workloads) do
    for name, total in pairs(assert(self.client:queue(workload.queue):stats()).totals) do
      self.note("total", name, total)
    end
  end
end

return Crew
