-- Returns one group's figures, and what holds it up: a jobq.GroupState in MessagePack.
local commands = require("store.commands")
local grouped = require("features.groups.ready")
local groups = require("features.groups.state")
local parked = require("features.groups.parked")
local rate = require("store.rate")

---@param call jobq.script.Call
---@param name string
local function run(call, name)
  if not groups.are_used(call) then
    return cmsgpack.pack({
      waiting = 0,
      delayed = 0,
      blocked = 0,
      running = 0,
      oldest_age = 0,
      paused = false,
      own = {},
    })
  end
  local group, is_ordered = groups.get(call, name), call.settings.ordered ~= nil
  local extras, limit = group.extras, groups.rate(call, group)
  local waiting, delayed = parked.count(call, group)
  local first_timed = commands.first_score(groups.of(call).keys.timed .. name)
  return cmsgpack.pack({
    waiting = waiting,
    delayed = delayed,
    blocked = extras.blocked or 0,
    running = group.running,
    now = call.now,
    paused = extras.paused or false,
    own = extras.own or {},
    oldest_age = call.now - math.min(grouped.oldest(call, name), first_timed or call.now),
    ordered = is_ordered,
    head = is_ordered and group.head or grouped.first(call, name),
    held = is_ordered and (extras.held or group.running > 0),
    full = group.running >= (groups.setting(call, group, "concurrency") or math.huge),
    throttled_for = math.max((extras.throttled_until or 0) - call.now, 0),
    rate_wait = limit and math.max(rate.opens_at(limit) - call.now, 0),
  })
end

return { mode = "read", run = run }
