-- Gathers the jobs of batch handlers, by queue and name, until a batch is full or has waited long enough. A gathered
-- job counts as started: it is not handed back, or a busy worker could keep a batch from ever running.
local MAX_CLAIM = require("jobq.worker.worker_queue").MAX_CLAIM
local core = require("jobq.core")

local MAX_BYTES = 16 * 1024 * 1024

---@class jobq.BatchOptions
---@field size integer
---@field wait number

--- What the loop can say of the jobs that are still to come.
---@class jobq.Supply
---@field may_fetch fun(self): boolean
---@field budget fun(self): number

---@class jobq.Batch
---@field name string
---@field queue jobq.WorkerQueue
---@field size integer
---@field entries jobq.Entry[]
---@field bytes integer
---@field due number when it has waited long enough
---@field last_chance number until then, it waits for jobs that are ready and not fetched yet
---@field full? boolean
---@field is_limited? boolean it is part of one that has failed, or is for a suspect
---@field taken? boolean it has left the list, to run

---@class jobq.Batches
---@field context jobq.Context
---@field supply jobq.Supply
---@field list jobq.Batch[] oldest first
local Batches = {}
Batches.__index = Batches

---@param context jobq.Context
---@param supply jobq.Supply
---@return jobq.Batches
function Batches.new(context, supply)
  return setmetatable({ context = context, supply = supply, list = {} }, Batches)
end

--- Returns the newest batch that has room for a job.
---@param queue jobq.WorkerQueue
---@param name string
---@return jobq.Batch?
function Batches:find_open(queue, name)
  for position = #self.list, 1, -1 do
    local batch = self.list[position]
    if batch.queue == queue and batch.name == name and not (batch.full or batch.is_limited) then
      return batch
    end
  end
end

---@param entry jobq.Entry its first job
---@param size integer
---@param wait number
---@return jobq.Batch
function Batches:open(entry, size, wait)
  local due = entry.claim.fetched_at + wait
  local batch = {
    name = entry.job.name,
    queue = entry.claim.source.queue,
    size = size,
    entries = {},
    bytes = 0,
    due = due,
    last_chance = math.max(due, core.now()) + self.supply:budget() * (1 + size / MAX_CLAIM),
  }
  table.insert(self.list, batch)
  return batch
end

---@param entry jobq.Entry
---@param options jobq.BatchOptions
---@return jobq.Batch
function Batches:add(entry, options)
  local claim = entry.claim
  local queue = claim.source.queue
  local follows = claim.batch_of_group and claim.batch_of_group[entry.job.group or ""]
  local limit = entry.suspects and 1 or entry.run.batch_limit
  local batch
  if follows then
    batch = follows
  elseif limit then -- It is for the rest of its group's run, and takes no job of a later claim.
    batch = self:open(entry, math.min(limit, options.size), 0)
    batch.is_limited = true
    batch.last_chance = 0
  else
    batch = self:find_open(queue, entry.job.name) or self:open(entry, options.size, options.wait)
  end
  if claim.rate_limited then -- Its jobs have to start soon after their fetch.
    batch.due = 0
    batch.last_chance = 0
  end
  table.insert(batch.entries, entry)
  batch.bytes = batch.bytes + #claim.details[entry.position]
  batch.full = #batch.entries >= batch.size or batch.bytes >= MAX_BYTES
  if queue.per_slot ~= options.size then
    queue:set_per_slot(options.size)
  end
  queue:set_gathered(batch.full and 0 or #batch.entries)
  return batch
end

--- Tells whether more jobs of a queue are in hand or ready.
---@param queue jobq.WorkerQueue
---@return boolean
function Batches:expects_more(queue)
  for _, source in ipairs(queue.sources) do
    if source:has_jobs() or self.context.claims:count(source.number) > 0 then
      return true
    end
  end
  return false
end

--- Tells whether a batch that is not full has to start as it is.
---@param batch jobq.Batch
---@param claim? jobq.Claim
---@return boolean
function Batches:has_waited_enough(batch, claim)
  if claim and claim.begun then -- It takes the rest of the claim in hand first.
    return false
  elseif not claim and not self.supply:may_fetch() then
    return true
  end
  local now = core.now()
  if now < batch.due and not self.context.plan.burst then
    return false
  end
  return now >= batch.last_chance or not self:expects_more(batch.queue)
end

--- Returns the position of a batch that may start.
---@param claim? jobq.Claim the next in the runner's queue
---@return integer?
function Batches:find(claim)
  for position, batch in ipairs(self.list) do
    if batch.full or self:has_waited_enough(batch, claim) then
      return position
    end
  end
end

---@param claim? jobq.Claim
---@return jobq.Batch?
function Batches:take(claim)
  local position = self:find(claim)
  if not position then
    return nil
  end
  local batch = table.remove(self.list, position)
  batch.taken = true
  if not batch.full then
    batch.queue:set_gathered(0)
  end
  return batch
end

---@return number time when a batch may next become ready to start by itself
function Batches:next_due()
  local now = core.now()
  local due = math.huge
  for _, batch in ipairs(self.list) do
    due = math.min(due, now < batch.due and batch.due or batch.last_chance)
  end
  return due
end

---@return integer
function Batches:count()
  return #self.list
end

---@return integer slots that full batches are waiting for
function Batches:count_full()
  local count = 0
  for _, batch in ipairs(self.list) do
    if batch.full then
      count = count + 1
    end
  end
  return count
end

return Batches
