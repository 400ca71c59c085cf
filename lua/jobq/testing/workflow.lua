-- The store of jobq/worker/workflow.lua for testing.call. It skips sleeps and timeouts, and has children run at once.
-- One store serves all the runs of a job.
local Checkpoints = require("jobq.worker.workflow.checkpoints")
local awaited = require("jobq.queue.awaited")
local core = require("jobq.core")
local job_fields = require("jobq.queue.job_fields")
local outcome = require("jobq.worker.outcome")
local protocol = require("jobq.protocol.workflow")

local KIND = protocol.KIND

---@class jobq.TestEntry: jobq.Remembered
---@field shape? jobq.Shape
---@field ended? jobq.Awaited
---@field received? jobq.Receive

---@class jobq.TestStore: jobq.WorkflowStore
---@field given {steps?: table<string, any>, signals?: table<string|integer, any>, stopping?: boolean}
---@field entries table<string, jobq.TestEntry> by key
---@field keys string[] of those, in order
---@field undos table[]
---@field bytes integer
---@field step_attempts? integer of the step that the run is in, if that has its own
---@field run_children fun(batch: table): jobq.CallReport[]
local Store = {}
Store.__index = Store

---@param given table the options of testing.call
---@param run_children fun(batch: table): jobq.CallReport[]
---@return jobq.TestStore
function Store.new(given, run_children)
  local self = { given = given, entries = {}, keys = {}, undos = {}, bytes = 0, run_children = run_children }
  return setmetatable(self, Store)
end

--- Makes the entry of an await from its results, which are a list or have names as keys.
---@param results table
---@return jobq.TestEntry
local function given_await(results)
  local keys, listed = {}, {}
  for key, result in pairs(results) do
    if type(key) == "string" then
      keys[#keys + 1] = key
      listed[#keys] = result
    end
  end
  local ended = { results = keys[1] and listed or results, failures = {} }
  return { kind = KIND.await, number = 0, value = "", shape = { names = {}, keys = keys[1] and keys }, ended = ended }
end

function Store:recall(key, kind)
  local value = self.given.steps and self.given.steps[key]
  if value == nil then
    return self.entries[key]
  end
  local packed, problem = core.pack(value, "its value in option 'steps'")
  if not packed then
    return nil, outcome.fatal(problem)
  elseif kind ~= KIND.await then
    return { kind = kind, value = packed, number = 0 }
  elseif type(value) ~= "table" then
    return nil, outcome.fatal("its value in option 'steps' must be a table of its children's results")
  end
  return given_await(core.unpack(packed))
end

function Store:prepare()
  if self.given.stopping then
    return outcome.new({ kind = "handed_back", message = "the worker is stopping" })
  end
end

function Store.begin_step() end

function Store.can_reach()
  return true
end

function Store.acquire() end
function Store.release() end
function Store.flush_releases() end

function Store:set_step(name)
  self.step_attempts = tonumber((protocol.parse_step_name(name) or ""):match("a(%d+)"))
end

function Store.is_discarded()
  return false
end

function Store.retime(_, timeout, used)
  return timeout, used
end

---@param key string
---@param entry table a jobq.TestEntry without its number
---@return jobq.Outcome?
function Store:add(key, entry)
  self.bytes = self.bytes + #key + #entry.value
  if #self.keys == protocol.MAX_STEPS or self.bytes > protocol.MAX_BYTES then
    return outcome.fatal(Checkpoints.REFUSALS[#self.keys == protocol.MAX_STEPS and "steps" or "bytes"])
  end
  self.keys[#self.keys + 1] = key
  self.entries[key] = entry
  entry.number = #self.keys
end

function Store:save(key, value)
  return self:add(key, { kind = KIND.step, value = value })
end

function Store:sleep(key, _, entry)
  return not entry and self:add(key, { kind = KIND.sleep, value = "" }) or nil
end

---@param entry? jobq.TestEntry
function Store:receive(wait, entry)
  if entry then
    return entry.received or { heard = { name = wait.names[1], value = entry.value } }
  end
  local sent, state = {}, {}
  for name, value in pairs(self.given.signals or {}) do
    sent[core.check_id(name) or ""] = value
  end
  for _, name in ipairs(wait.names) do
    if sent[name] ~= nil and not state.heard then
      local packed, problem = core.pack(sent[name], "its value in option 'signals'")
      if not packed then
        return nil, outcome.fatal(problem)
      end
      state.heard = { name = name, value = packed }
    end
  end
  return state,
    self:add(wait.key, { kind = KIND.receive, value = state.heard and state.heard.value or "", received = state })
end

function Store:undo(key, undo)
  local job = job_fields.decode(core.job_words(undo.encoded_job))
  local listed = { key = key, queue = undo.queue, name = job.name, args = job.args, opts = job.opts }
  listed.meta = job.meta
  listed.tags = job.tags
  listed.group = job.group
  table.insert(self.undos, listed)
  return self:add(key, { kind = KIND.undo, value = undo.encoded_job })
end

---@param entry jobq.TestEntry
function Store.shape(_, entry)
  return entry.shape
end

---@param entry jobq.TestEntry
function Store.awaited(_, entry)
  return entry.ended
end

function Store.family()
  return core.token()
end

function Store.is_ordered()
  return false
end

function Store:await(batch)
  local ended = { results = {}, failures = {} }
  local ending =
    self:add(batch.key, { kind = KIND.await, value = "", shape = awaited.unpack_shape(batch.shape), ended = ended })
  if ending then
    return nil, ending
  end
  for position, report in ipairs(self.run_children(batch)) do
    local child = batch.children[position]
    local packed = ""
    local problem = report.message
    if not report.code and type(report.result) ~= "nil" then
      packed, problem = core.pack(report.result, "the result for its parent")
    end
    ended.results[position] = core.null
    if problem then
      table.insert(ended.failures, { position = position, id = child.id, state = "dead", error = problem })
      ended.first_queue = ended.first_queue or child.queue
    elseif packed ~= "" then
      ended.results[position] = core.unpack(packed)
      self.bytes = self.bytes + #packed
    end
  end
  ended.overflow = self.bytes > protocol.MAX_BYTES
  return ended
end

return Store
