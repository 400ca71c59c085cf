-- The keys of a partition's workflows; docs/format.md says what each holds. A name that ends in a colon is a
-- prefix.
local memo = require("store.memo")

local keys = {}

---@type fun(base: string): table<string, string>
local keys_under = memo.of(function(base)
  return {
    tokens = base .. "remembering",
    checkpoints = base .. "memory:",
    message_times = base .. "outbox",
    messages = base .. "messages",
    overdrafts = base .. "overdrafts",
    family = base .. "family:",
    children = base .. "children:",
    signal = base .. "signal:",
    waiters = base .. "waiters:",
    timeouts = base .. "timeouts",
    undoing = base .. "undoing",
    stopping = base .. "stopping",
    unsettled = base .. "unsettled:",
    undo_jobs = base .. "undo_jobs",
    undone = base .. "undone:",
  }
end)

---@param call jobq.script.Call
---@return table<string, string>
function keys.of(call)
  return keys_under(call.keys.base)
end

--- Tells whether a partition has the feature, for the entries that work without it too.
---@param call jobq.script.Call
---@return boolean
function keys.are_used(call)
  return call.partition.features.steps == true
end

return keys
