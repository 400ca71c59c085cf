-- What a worker says about Redis: each change of state once, however many partitions and tries meet it.
local core = require("jobq.core")

---@class jobq.Health
---@field log jobq.Log
---@field troubles table<jobq.Desk, string> the kind of each failing post's failure
---@field inspected table<string, boolean> nodes
local Health = {}
Health.__index = Health

---@param log jobq.Log
---@return jobq.Health
function Health.new(log)
  return setmetatable({ log = log, troubles = {}, inspected = {} }, Health)
end

---@param post jobq.Desk
---@param kind string
---@param message string
function Health:failing(post, kind, message)
  for _, known in pairs(self.troubles) do
    if known == kind then
      self.troubles[post] = kind
      return
    end
  end
  self.troubles[post] = kind
  self.log(
    kind == "TRYAGAIN" and "info" or "warn",
    "cannot work on queue %s, and will keep trying: %s",
    post.queue.name,
    message
  )
end

---@param post jobq.Desk
---@param router jobq.Router
function Health:working(post, router)
  local node = post.node --[[@as jobq.Node]]
  if self.troubles[post] then
    self.troubles[post] = nil
    if next(self.troubles) == nil then
      self.log("info", "Redis at %s is answering again", node.name)
    end
  end
  if not self.inspected[node.name] then
    self.inspected[node.name] = true
    local info = router:endpoint(node):ask({ "INFO", "memory" }, core.now() + 0.25) -- an ACL may forbid it
    local policy = type(info) == "string" and info:match("maxmemory_policy:([%w-]+)")
    if policy and policy ~= "noeviction" then
      local victims = policy:find("^volatile") and "markers and results" or "jobs"
      self.log(
        "warn",
        "Redis at %s has maxmemory-policy %s, and can evict %s: use noeviction",
        node.name,
        policy,
        victims
      )
    end
  end
end

return Health
