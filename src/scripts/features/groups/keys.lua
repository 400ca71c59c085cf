-- The keys of a partition's groups; docs/format.md says what each holds. A name that ends in a colon is a prefix, and a
-- group's name follows it.
local memo = require("store.memo")

local keys = {}

---@type fun(base: string): table<string, string>
local keys_under = memo.of(function(base)
  return {
    states = base .. "groups",
    all_ready = base .. "grouped",
    turns = base .. "group_turns",
    timers = base .. "group_timers",
    sizes = base .. "group_sizes",
    paused = base .. "group_paused",
    held = base .. "group_held",
    running = base .. "group_running",
    parked = base .. "group_parked",
    ready = base .. "group:",
    timed = base .. "group_timed:",
    blocked = base .. "group_blocked:",
    latest = base .. "group_latest:",
    rate = base .. "group_rate:",
  }
end)

---@param call jobq.script.Call
---@return table<string, string>
function keys.of(call)
  return keys_under(call.keys.base)
end

return keys
