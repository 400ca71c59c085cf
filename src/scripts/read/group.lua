-- One group's figures, and what holds it up. ARGV: schema, the group. Returns a jobq.GroupState in MessagePack.
local clock = require("lib.clock")
local partition = require("lib.partition")

partition.open()
if not partition.group_keys then
  return cmsgpack.pack({ waiting = 0, delayed = 0, running = 0, oldest_age = 0, paused = false, own = {} })
end
local grouped = require("lib.ready.grouped")
local groups = require("lib.groups")

local name = ARGV[2]
local group = groups.get(name)
local extras, limit = group.extras, groups.rate(group)
local state = { running = group.running, paused = extras.paused or false, own = extras.own or {} }
state.waiting, state.delayed = require("lib.groups.parked").count(group)
local first_timed = redis.call("ZRANGE", partition.group_keys.timed .. name, "0", "0", "WITHSCORES")[2]
state.oldest_age = clock.now - math.min(grouped.oldest(name), tonumber(first_timed) or clock.now)
state.ordered = partition.settings.ordered ~= nil
state.head = state.ordered and group.head or grouped.first(name)
state.held = state.ordered and (extras.held or group.running > 0)
state.full = group.running >= (groups.setting(group, "concurrency") or math.huge)
state.throttled_for = math.max((extras.throttled_until or 0) - clock.now, 0)
state.rate_wait = limit and math.max(require("lib.rate").opens_at(limit) - clock.now, 0)
return cmsgpack.pack(state)
