-- What the parts of one loop share: its identity, its queues and sources, and the core's record of the jobs in hand.
-- No field changes until it is closed.
local Courier = require("jobq.queue.limiters.courier")
local Source = require("jobq.worker.source")
local WorkerQueue = require("jobq.worker.worker_queue")
local core = require("jobq.core")

---@class jobq.Context
---@field worker jobq.Worker
---@field router jobq.Router
---@field plan jobq.Plan
---@field identity jobq.Identity
---@field slots integer
---@field claims table the core's
---@field courier jobq.Courier
---@field queues jobq.WorkerQueue[]
---@field sources jobq.Source[]
---@field closed? boolean
local Context = {}
Context.__index = Context

---@param worker jobq.Worker
---@param plan jobq.Plan
---@return jobq.Identity
local function new_identity(worker, plan)
  local partitions = 0
  for _, given in ipairs(worker._queues) do
    partitions = partitions + #given.partitions.list
  end
  return {
    worker = ("%s:%d:%s"):format(core.hostname(), core.pid(), core.token():sub(-8)),
    lease = worker._lease,
    partitions = partitions,
    burst = plan.burst,
  }
end

---@param worker jobq.Worker
---@param plan jobq.Plan
---@return jobq.Context
function Context.new(worker, plan)
  local identity = new_identity(worker, plan)
  local slots = plan.slots
  local about = { concurrency = slots, started_at = plan.started_at, release = worker._release }
  local claims = core.claims(identity.partitions, slots, worker._grace, core.pack(about, "about"))
  local queues, sources = {}, {}
  for rank, given in ipairs(worker._queues) do
    local queue = WorkerQueue.new(given.partitions, rank, given.weight)
    for _, partition in ipairs(given.partitions.list) do
      local source = Source.new(#sources + 1, partition, claims, identity, queue)
      queue:add_source(source)
      table.insert(sources, source)
    end
    queues[rank] = queue
  end
  return setmetatable({
    worker = worker,
    router = worker._router,
    plan = plan,
    identity = identity,
    slots = slots,
    claims = claims,
    courier = Courier.new(worker._router, { once = true }),
    queues = queues,
    sources = sources,
  }, Context)
end

--- Starts the watchdog and the renewer.
function Context:start_threads()
  local worker = self.worker
  local config = self.router.config
  local queues = {}
  for i, queue in ipairs(self.queues) do
    queues[i] = { name = queue.name, partitions = #queue.sources }
  end
  if worker._on_lease then
    worker._on_lease({ config = config, worker = self.identity.worker, queues = queues })
  end
  local for_renewer = { config = config, identity = self.identity, supervisor = worker._supervisor, queues = queues }
  self.claims:start_threads(package.path, core.pack(for_renewer, "plan"))
end

--- Returns a claim until Redis has the results of all its jobs.
---@param number integer
---@return jobq.Claim?
function Context:find_claim(number)
  if self.closed then -- A handler can keep its job beyond the run.
    return nil
  end
  for _, source in ipairs(self.sources) do
    if source.held[number] then
      return source.held[number]
    end
  end
end

---@return integer
function Context:count_claims()
  local count = 0
  for _, source in ipairs(self.sources) do
    count = count + source.claim_count
  end
  return count
end

---@return boolean
function Context:is_stopping()
  return self.closed or self.claims:stopping()
end

function Context:close()
  self.claims:close()
  self.closed = true
end

return Context
