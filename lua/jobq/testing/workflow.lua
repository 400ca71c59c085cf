-- The store of jobq/worker/workflow.lua for testing.call. It skips sleeps, and has children run at once.
local Checkpoints = require("jobq.worker.workflow.checkpoints")
local core = require("jobq.core")
local outcome = require("jobq.worker.outcome")
local protocol = require("jobq.protocol.workflow")

---@class jobq.TestStore: jobq.WorkflowStore
---@field given {steps?: table<string, any>, stopping?: boolean}
---@field keys string[] of what this run has remembered, in order
---@field bytes integer
---@field run_children fun(batch: table): jobq.CallReport[]
local Store = {}
Store.__index = Store

---@param given table the options of testing.call
---@param run_children fun(batch: table): jobq.CallReport[]
---@return jobq.TestStore
function Store.new(given, run_children)
  return setmetatable({ given = given, keys = {}, bytes = 0, run_children = run_children }, Store)
end

function Store:recall(key)
  local value = self.given.steps and self.given.steps[key]
  if value == nil then
    return nil
  end
  local packed, problem = core.pack(value, "its value in option 'steps'")
  return { kind = protocol.KIND.step, value = packed, number = 0 }, problem and outcome.fatal(problem)
end

function Store:prepare()
  if self.given.stopping then
    return outcome.new({ kind = "handed_back", message = "the worker is stopping" })
  end
end

function Store:save(key, value)
  self.bytes = self.bytes + #key + #value
  if #self.keys == protocol.MAX_STEPS or self.bytes > protocol.MAX_BYTES then
    return outcome.fatal(Checkpoints.REFUSALS[#self.keys == protocol.MAX_STEPS and "steps" or "bytes"])
  end
  self.keys[#self.keys + 1] = key
end

function Store:sleep(key)
  return self:save(key, "")
end

function Store.family()
  return core.token()
end

function Store.is_ordered()
  return false
end

function Store:await(batch)
  local ending = self:save(batch.key, "")
  if ending then
    return nil, ending
  end
  local awaited = { results = {}, failures = {} }
  for position, report in ipairs(self.run_children(batch)) do
    local child = batch.children[position]
    local packed = ""
    local problem = report.message
    if not report.code and type(report.result) ~= "nil" then
      packed, problem = core.pack(report.result, "the result for its parent")
    end
    awaited.results[position] = core.null
    if problem then
      table.insert(awaited.failures, { position = position, id = child.id, state = "dead", error = problem })
      awaited.first_queue = awaited.first_queue or child.queue
    elseif packed ~= "" then
      awaited.results[position] = core.unpack(packed)
      self.bytes = self.bytes + #packed
    end
  end
  awaited.overflow = self.bytes > protocol.MAX_BYTES
  return awaited
end

return Store
