-- Gathers the jobs of batch handlers, by queue and name, until a batch is full or has waited long enough. A gathered
-- job counts as started: it is not handed back, or a busy worker could keep a batch from ever running.
local core = require("jobq.core")

local MAX_BYTES = 16 * 1024 * 1024
local CLAIM_JOBS = 1000

---@class jobq.BatchOptions
---@field size integer
---@field wait number

---@class jobq.Entry one job of a batch
---@field claim jobq.Claim
---@field position integer
---@field job table
---@field run jobq.Run
---@field id string the core refers to this and to the batch's name while it runs
---@field outcome? jobq.Outcome from job:resolve

---@class jobq.Batch
---@field name string
---@field queue jobq.WorkerQueue
---@field size integer
---@field entries jobq.Entry[]
---@field bytes integer
---@field due number when it has waited long enough
---@field last_chance number until then, it waits for jobs that are ready and not fetched yet
---@field full? boolean
---@field taken? boolean it has left the list, to run

---@class jobq.Batches
---@field loop jobq.Loop
---@field list jobq.Batch[] oldest first
local Batches = {}
Batches.__index = Batches

---@param loop jobq.Loop
---@return jobq.Batches
function Batches.new(loop)
  return setmetatable({ loop = loop, list = {} }, Batches)
end

---@param entry jobq.Entry
---@param options jobq.BatchOptions
---@return jobq.Batch
function Batches:add(entry, options)
  local claim, name, batch = entry.claim, entry.job.name, nil
  local follows = claim.batch_of_group and claim.batch_of_group[entry.job.group or ""]
  local queue, alone = claim.source.queue, (entry.run.alone or claim.solo) and not follows
  for _, each in ipairs(alone and {} or self.list) do
    batch = each.queue == queue and each.name == name and not each.full and each or batch
  end
  if not batch then
    batch = { name = name, queue = queue, size = alone and 1 or options.size, entries = {}, bytes = 0 }
    batch.due = claim.fetched_at + options.wait
    batch.last_chance = math.max(batch.due, core.now()) + self.loop.fetcher:budget() * (1 + batch.size / CLAIM_JOBS)
    table.insert(self.list, batch)
  end
  if claim.rate_limited then -- Its jobs have to start soon after their fetch.
    batch.due, batch.last_chance = 0, 0
  end
  table.insert(batch.entries, entry)
  batch.bytes = batch.bytes + #claim.details[entry.position]
  batch.full = #batch.entries >= batch.size or batch.bytes >= MAX_BYTES
  queue.per_slot, queue.gathered = options.size, batch.full and 0 or #batch.entries
  return batch
end

--- Tells whether more jobs of a queue are in hand or ready.
---@param queue jobq.WorkerQueue
---@return boolean
function Batches:expects_more(queue)
  for _, source in ipairs(queue.sources) do
    if source.ready > 0 and not source.failing_since or self.loop.claims:count(source.number) > 0 then
      return true
    end
  end
  return false
end

--- Returns the position of a batch that may start. One that is not full takes the rest of the claim in hand first.
---@param claim? jobq.Claim the next in the runner's queue
---@return integer?
function Batches:find(claim)
  local loop, now = self.loop, core.now()
  local flush = not loop:may_fetch() or loop.fetcher.solo
  for position, batch in ipairs(self.list) do
    if batch.full then
      return position
    elseif not (claim and claim.begun) then
      local due = now >= batch.due or loop.plan.burst
      if flush and not claim or due and (now >= batch.last_chance or not self:expects_more(batch.queue)) then
        return position
      end
    end
  end
end

---@param claim? jobq.Claim
---@return jobq.Batch?
function Batches:take(claim)
  local position = self:find(claim)
  local batch = position and table.remove(self.list, position)
  if batch then
    batch.taken, batch.queue.gathered = true, batch.full and batch.queue.gathered or 0
  end
  return batch
end

---@return number time when a batch may next become ready to start by itself
function Batches:next_due()
  local due, now = math.huge, core.now()
  for _, batch in ipairs(self.list) do
    due = math.min(due, now < batch.due and batch.due or batch.last_chance)
  end
  return due
end

---@return integer slots that full batches are waiting for
function Batches:count_full()
  local count = 0
  for _, batch in ipairs(self.list) do
    count = count + (batch.full and 1 or 0)
  end
  return count
end

return Batches
