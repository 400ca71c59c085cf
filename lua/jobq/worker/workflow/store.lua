-- Remembers a running job's steps in Redis, and says what a failure to do so means for the run.
local Checkpoints = require("jobq.worker.workflow.checkpoints")
local Grants = require("jobq.worker.workflow.grants")
local Partitions = require("jobq.storage.partitions")
local awaited = require("jobq.queue.awaited")
local core = require("jobq.core")
local hash_tags = require("jobq.storage.hash_tags")
local outcome = require("jobq.worker.outcome")
local placement = require("jobq.queue.placement")
local protocol = require("jobq.protocol.workflow")
local receive = require("jobq.worker.workflow.receive")
local runtime = require("jobq.runtime")
local send_children = require("jobq.worker.workflow.send_children")
local settings = require("jobq.queue.settings")

local RETRY_PAUSE = 0.05
local PUT_OFF = 2 -- A job that cannot go on for a reason outside itself waits this long.
local PASSING = { unavailable = true, unknown = true, unconfirmed = true }

---@class jobq.RedisStore: jobq.WorkflowStore
---@field context jobq.Context
---@field entry jobq.Entry
---@field checkpoints jobq.Checkpoints
---@field recalled? jobq.Recalled
---@field grants? jobq.Grants
local Store = {}
Store.__index = Store

---@param context jobq.Context
---@param entry jobq.Entry
---@return jobq.WorkflowStore
function Store.new(context, entry)
  local holder = { id = entry.id, worker = context.identity.worker, claim = entry.claim.number }
  local token = entry.job._checkpoints
  local checkpoints = Checkpoints.new(context.router, entry.claim.source.partition, holder, token)
  local recalled
  if not token then
    recalled = { entries = {}, revivals = 0 }
  end
  return setmetatable({ context = context, entry = entry, checkpoints = checkpoints, recalled = recalled }, Store)
end

--- Returns the outcome for a failed call to Redis. Only what is the job's own fault, or will not pass, uses an attempt.
---@param message string?
---@param code string?
---@return jobq.Outcome?
function Store:ending(message, code)
  if not code then
    return nil
  elseif code == "stale" then
    return outcome.new({ kind = "handed_back" })
  elseif not (PASSING[code] or code == "full") then
    return outcome.new({ kind = code == "fatal" and "fatal" or "failed", message = message })
  end
  local warning = "job %s of queue %s is put off, as others like it will be: %s"
  self.context.worker._warn_rarely("checkpoints", warning, self.entry.id, self.entry.claim.queue, message)
  return outcome.later(PUT_OFF)
end

---@return boolean
function Store:is_discarded()
  return self.context.claims:cancelled(self.entry.claim, self.entry.position)
end

function Store:recall(key)
  if not self.recalled then
    local recalled, message, code = self.checkpoints:recall()
    if not recalled then
      return nil, self:ending(message, code)
    end
    self.recalled = recalled
  end
  return self.recalled.entries[key]
end

function Store:prepare()
  if self.context.claims:stopping() or self:is_discarded() then
    return outcome.new({ kind = "handed_back" })
  end
end

--- A step's own options govern a crash in it too, so Redis has to know them at once.
function Store:begin_step(name)
  return self:ending(select(2, self.checkpoints:remember({}, name, "begin_step")))
end

--- Redis hears of this with the run's outcome, or once the step has taken a while.
function Store:set_step(name)
  local entry = self.entry
  self.context.claims:set_step(entry.claim, entry.position, entry.id, name)
end

function Store:retime(timeout, used)
  local claims = self.context.claims
  local slot = claims:slot_of(self.entry.claim, self.entry.position)
  if not slot then -- The run has been given up.
    return timeout, used
  end
  return claims:retime(slot, timeout, used)
end

--- The step has run, so this goes on trying for as long as the job is likely to stay this worker's.
function Store:save(key, value)
  local patience = core.now() + self.context.identity.lease
  if self.grants then
    self.grants:drop_ticket()
  end
  while true do
    local _, message, code = self.checkpoints:remember({ kind = protocol.KIND.step, key = key }, value)
    if not PASSING[code or ""] or core.now() > patience or self:is_discarded() then
      return self:ending(message, code)
    end
    runtime.current().sleep(RETRY_PAUSE)
  end
end

function Store:sleep(key, seconds, entry)
  if entry and entry.value == "" then
    return nil
  end
  local fields = { kind = protocol.KIND.sleep, key = key, sleep = math.ceil(seconds * 1000) }
  local _, message, code = self.checkpoints:remember(fields, "")
  return self:ending(message, code) or outcome.new({ kind = "suspended", key = key })
end

function Store:receive(wait, entry)
  local state = entry and core.unpack(entry.value) ---@type jobq.Receive?
  if state and state.final then
    return state
  end
  local message, code
  state, message, code = receive(self.checkpoints, self:partitions_of(self.entry.claim.queue), wait)
  if state and not state.final then
    return nil, outcome.new({ kind = "suspended", key = wait.key })
  end
  return state, self:ending(message, code)
end

function Store:undo(key, undo)
  local message, code = hash_tags.refusal(self:partitions_of(undo.queue), undo.group or "", "the group")
  if code then
    return self:ending(message, code == "invalid" and "fatal" or code)
  end
  local value, problem = core.pack({ queue = undo.queue, words = core.job_words(undo.encoded_job) }, "the job")
  if not value then
    return outcome.fatal(problem)
  end
  local fields = { kind = protocol.KIND.undo, key = key, queue = undo.queue }
  return self:ending(select(2, self.checkpoints:remember(fields, value)))
end

---@return jobq.Recaller
function Store:recaller()
  return function(...)
    return self.checkpoints:read(...)
  end
end

function Store:shape(entry)
  entry.state = core.unpack(entry.value)
  local shape, message, code = awaited.read_shape(self:recaller(), entry.number, entry.state)
  return shape, self:ending(message, code)
end

function Store:awaited(entry, partial)
  local state = assert(entry.state)
  if not (state.final or state.sealed and state.round > self.recalled.revivals and protocol.is_over(state)) then
    return nil
  end
  local ended, message, code = awaited.read(self:recaller(), entry.number, state)
  local first = ended and not partial and ended.failures[1]
  if ended and first then
    local queues
    queues, message, code = self.checkpoints:read("queues", 1, entry.number)
    ended.first_queue = queues and placement.unpack(queues, first.position, first.position)[first.position]
  end
  return ended, self:ending(message, code)
end

function Store:family(key)
  return (self.checkpoints.token .. core.sha1(key)):sub(1, protocol.FAMILY_DIGITS)
end

---@param queue string
---@return jobq.Partitions
function Store:partitions_of(queue)
  local known = self.context.worker._children_queues
  known[queue] = known[queue] or Partitions.new(self.context.router, queue)
  return known[queue]
end

function Store:is_ordered(queue)
  local stored, message, code = settings.read(self:partitions_of(queue), "read")
  return stored and stored.ordered ~= nil, self:ending(message, code)
end

function Store:await(batch)
  local parent = ("%d %s %s"):format(batch.generation, self.checkpoints.partition.address, self.entry.id)
  batch.fields = { "jobq:parent", parent }
  if batch.lineage then
    table.insert(batch.fields, "jobq:lineage")
    table.insert(batch.fields, batch.lineage)
  end
  batch.is_retry = self.recalled.revivals > 0
  batch.begins_tree = batch.generation == 1 and not self.recalled.has_awaited
  function batch.partitions_of(queue)
    return self:partitions_of(queue)
  end
  function batch.note_full() -- Parents that are fetched ahead would get before the children that have to make room.
    self.entry.claim.source.queue:slow_down(PUT_OFF)
  end
  local _, message, code = send_children(self.checkpoints, batch)
  return nil, self:ending(message, code) or outcome.new({ kind = "suspended", key = batch.key })
end

function Store:can_reach(limiter)
  return limiter._router.config.prefix == self.context.router.config.prefix
end

function Store:acquire(acquired, replayed)
  if self:is_discarded() then
    return outcome.new({ kind = "handed_back" })
  end
  self.grants = self.grants or Grants.new(self.context, self.entry)
  local answer, message, code = self.grants:acquire(acquired, replayed)
  if not answer then
    return self:ending("job:acquire: " .. tostring(message), code)
  end
  return answer.ending, answer.obstacle
end

function Store:release(grant)
  self.context.courier:release(grant)
end

--- The loop does this too, but a handler may hold that up.
function Store:flush_releases()
  if self.context.courier.released[1] and not self:is_discarded() then
    self.context.courier:turn()
  end
end

return Store
