-- Redis never rolls a script back, so a key of the wrong type has to be found before the first write.
local partition = require("lib.partition")
local keys = partition.keys

-- Each optional key, followed by a cheap command that fails on any other type.
-- stylua: ignore
local OPTIONAL = {
  "doomed", "ZCARD", "delayed", "ZCARD", "ranked", "ZCARD", "expiring", "ZCARD", "followups", "ZCARD",
  "dead", "ZCARD", "ticks", "ZCARD", "aside", "ZCARD", "stale", "HLEN", "sizes", "HLEN", "rate", "LLEN",
  "cancelling", "SISMEMBER", "native", "SISMEMBER", "heads", "ZCARD", "listing", "ZCARD",
}

local OF_GROUPS = partition.group_keys
  and { states = "HLEN", running = "HLEN", parked = "HLEN", turns = "ZCARD", sizes = "ZCARD", all_ready = "ZCARD" }

--- Fails if a key has the wrong type, and notes in `partition.present` which of the optional ones exist.
return function()
  partition.read("LLEN", keys.queue)
  partition.read("HLEN", keys.running)
  if partition.group_keys then
    for name, command in pairs(OF_GROUPS) do
      partition.read(command, partition.group_keys[name])
    end
  end
  local own = partition.workflow_keys
  if own and redis.call("EXISTS", own.blocked, own.remembering, own.outbox, own.messages) > 0 then
    partition.present.workflows = true
    for name, command in pairs({ blocked = "ZCARD", remembering = "HLEN", outbox = "ZCARD", messages = "HLEN" }) do
      partition.read(command, own[name])
    end
  end
  local all = {}
  for i = 1, #OPTIONAL / 2 do
    all[i] = keys[OPTIONAL[2 * i - 1]]
  end
  local left = redis.call("EXISTS", unpack(all))
  for i = 1, #all do
    if left == 0 then
      break
    elseif redis.call("EXISTS", all[i]) == 1 then
      local command = OPTIONAL[2 * i]
      partition.read(command, all[i], unpack(command == "SISMEMBER" and { "" } or {}))
      partition.present[OPTIONAL[2 * i - 1]], left = true, left - 1
    end
  end
end
