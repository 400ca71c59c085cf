-- The jobs of one fetch, as Lua knows them. src/worker/runner.c reads `partition`, `number`, `queue`, `ids`, `details`,
-- `clock`, `start_by` and `job_class`, and keeps the state of each job.
local RESULT = require("jobq.protocol.letters").RESULT
local core = require("jobq.core")

---@class jobq.Claim
---@field source jobq.Source
---@field partition integer the source's number
---@field number integer
---@field queue string
---@field ids string[]
---@field adopted? table<integer, boolean>
---@field details? (string|table)[] a strlist for each job, or an error
---@field clock number Redis's time minus the monotonic clock
---@field start_by number
---@field fetched_at number
---@field ready_at? number when the runner got it
---@field rate_limited boolean
---@field batch_of_group? table<string, jobq.Batch|false> if it may have consecutive jobs of ordered groups
---@field is_ordered? boolean its queue is
---@field begun? boolean one of its jobs has started
---@field job_class? table
---@field unannounced? table<integer, {job: table, outcome: jobq.Outcome}> by position
local Claim = {}
Claim.__index = Claim

---@param hashes string[][]
---@return string[]
local function to_strlists(hashes)
  local details = {}
  for position, fields_and_values in ipairs(hashes) do
    details[position] = core.strlist(fields_and_values)
  end
  return details
end

---@param source jobq.Source
---@param sync jobq.Sync
---@param ids string[]
---@param reply jobq.SyncReply
---@param sent_at number
---@return jobq.Claim
function Claim.new(source, sync, ids, reply, sent_at)
  -- After a lease, the details may be those of somebody else's copy.
  local start_within = math.min(source.identity.lease, ((reply.start_by or math.huge) - reply.now) / 1e6)
  return setmetatable({
    source = source,
    partition = source.number,
    number = sync.fields.number,
    queue = source.queue.name,
    ids = ids,
    adopted = reply.adopted,
    details = reply.details and to_strlists(reply.details),
    clock = reply.now / 1e6 - core.now(),
    start_by = sent_at + start_within,
    fetched_at = sent_at,
    rate_limited = reply.start_by ~= nil,
    batch_of_group = reply.ordered and sync.fields.run_length and {},
    is_ordered = reply.ordered,
  }, Claim)
end

---@param details (string|table)[]
function Claim:set_details(details)
  self.details = details
end

---@param job_class table the metatable for its jobs
function Claim:make_ready(job_class)
  self.job_class = job_class
  self.ready_at = core.now()
end

function Claim:begin()
  self.begun = true
end

--- Notes where the latest job of an ordered group went.
---@param group string
---@param batch jobq.Batch|false false if it is in none
function Claim:note_batch(group, batch)
  self.batch_of_group[group] = batch
  self.source.queue:note_run(true)
end

--- Notes that a job of an ordered group has to go back, and all after it.
---@param group string
function Claim:note_overrun(group)
  self.batch_of_group[group] = false
  self.source.queue:note_run(false)
end

--- Keeps an outcome for the log and the listeners, until Redis has given its result.
---@param position integer
---@param job table
---@param outcome jobq.Outcome
function Claim:keep_outcome(position, job, outcome)
  self.unannounced = self.unannounced or {}
  self.unannounced[position] = { job = job, outcome = outcome }
end

--- Moves the kept outcomes that have a result to a list of events.
---@param results string a letter for each job
---@param found jobq.Event[]
function Claim:take_events(results, found)
  local unannounced = self.unannounced
  if not unannounced then
    return
  end
  for position = 1, #results do
    local kept = unannounced[position]
    local result = kept and results:sub(position, position)
    if kept and result ~= RESULT.open then
      found[#found + 1] = { job = kept.job, outcome = kept.outcome, result = result }
      unannounced[position] = nil
    end
  end
end

return Claim
