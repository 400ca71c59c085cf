-- A queue. Its methods are in jobq/queue/, by what they are for.
local check = require("jobq.util.check")
local core = require("jobq.core")

---@class jobq.Queue
---@field name string
---@field _partitions jobq.Partitions
---@field _defaults table?
---@field _log jobq.Log
---@field _hooks function[] the client's
local Queue = {}
Queue.__index = Queue

for _, part in ipairs({
  require("jobq.queue.enqueue"),
  require("jobq.queue.prepared"),
  require("jobq.queue.signal"),
  require("jobq.queue.get"),
  require("jobq.queue.checkpoint"),
  require("jobq.queue.explain"),
  require("jobq.queue.list"),
  require("jobq.queue.list_children"),
  require("jobq.queue.stats"),
  require("jobq.queue.story"),
  require("jobq.queue.wait"),
  require("jobq.queue.watch"),
  require("jobq.queue.control"),
  require("jobq.queue.destroy"),
  require("jobq.queue.settings"),
  require("jobq.queue.schedule"),
  (require("jobq.queue.group")),
}) do
  check.methods(Queue, part.methods)
end

return {
  ---@param partitions jobq.Partitions
  ---@param defaults? table
  ---@param log jobq.Log
  ---@param hooks function[]
  ---@return jobq.Queue
  new = function(partitions, defaults, log, hooks)
    local problem = core.check_defaults(defaults)
    if problem then
      check.misuse("%s", problem)
    end
    local copy = defaults and core.unpack(core.pack(defaults, "options"))
    local queue = { name = partitions.name, _partitions = partitions, _defaults = copy, _log = log, _hooks = hooks }
    return setmetatable(queue, Queue)
  end,
}
