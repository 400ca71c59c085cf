-- What a worker logs about Redis: each change of state once, however many partitions and tries meet it.
local core = require("jobq.core")

---@class jobq.Health
---@field log jobq.Log
---@field on_reach? fun(reaches: boolean) hears whether Redis answers the worker, each time that changes
---@field reaches? boolean
---@field troubles table<jobq.Source, string> the kind of each failing source's failure
---@field nodes table<string, boolean> those that have answered
---@field uninspected integer[] a slot on each node whose eviction policy is not known yet
local Health = {}
Health.__index = Health

---@param log jobq.Log
---@param on_reach? fun(reaches: boolean)
---@return jobq.Health
function Health.new(log, on_reach)
  return setmetatable({ log = log, on_reach = on_reach, troubles = {}, nodes = {}, uninspected = {} }, Health)
end

---@param reaches boolean
function Health:note_reach(reaches)
  if self.on_reach and reaches ~= self.reaches then
    self.reaches = reaches
    self.on_reach(reaches)
  end
end

---@param source jobq.Source
---@param failure jobq.Failure
function Health:failing(source, failure)
  local known = false
  for _, kind in pairs(self.troubles) do
    known = known or kind == failure.kind
  end
  self.troubles[source] = failure.kind
  self:note_reach(false)
  if not known then
    local level = failure.kind == "TRYAGAIN" and "info" or "error" -- By default nginx logs nothing below that.
    self.log(level, "cannot work on queue %s, and will keep trying: %s", source.queue.name, failure.message)
  end
end

---@param source jobq.Source
function Health:working(source)
  local name = assert(source.node).name
  if self.troubles[source] then
    self.troubles[source] = nil
    if next(self.troubles) == nil then
      self.log("info", "Redis at %s is answering again", name)
    end
  end
  self:note_reach(next(self.troubles) == nil)
  if not self.nodes[name] then
    self.nodes[name] = true
    table.insert(self.uninspected, source.partition.slot)
  end
end

--- Returns a request for the eviction policy of a node that has not been asked yet. An ACL may refuse it.
---@return jobq.BatchedRequest?
function Health:inspection()
  local slot = table.remove(self.uninspected)
  return slot and { slot = slot, bytes = core.command({ "INFO", "memory" }) }
end

---@param request jobq.BatchedRequest
function Health:inspected(request)
  local policy = request.replies and tostring(request.replies[1]):match("maxmemory_policy:([%w-]+)")
  if policy and policy ~= "noeviction" then
    local warning = "Redis at %s has maxmemory-policy %s, and can evict %s: use noeviction"
    self.log("warn", warning, request.node.name, policy, policy:find("^volatile") and "markers and results" or "jobs")
  end
end

return Health
