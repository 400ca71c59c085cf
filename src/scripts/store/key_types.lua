-- Redis never rolls a script back, so a key of the wrong type has to be found before the first write.
local commands = require("store.commands")
local list = require("store.ready.list")
local optional = require("store.optional")

local key_types = {}

local SORTED_SETS = { "delayed", "dead", "heads", "doomed", "listing" }

--- Checks the keys that a job's success can touch. `running` is checked by the first command on it.
---@param call jobq.script.Call
function key_types.check_busy_keys(call)
  list.length(call)
  optional.survey(call)
  if call.hooks.check_keys then
    call:notify("check_keys")
  end
end

--- Checks the further keys that a fetch can touch.
---@param call jobq.script.Call
function key_types.check_fetch_keys(call)
  commands.checked("HLEN", call.keys.running)
  if call.optional.ranked then
    commands.checked("ZCARD", call.keys.heads)
  end
  if call.settings.rate then
    commands.checked("LLEN", call.keys.rate)
  end
end

--- Checks the further keys that any other move can touch.
---@param call jobq.script.Call
function key_types.check_other_keys(call)
  local keys = call.keys
  commands.checked("HLEN", keys.running)
  if redis.call("EXISTS", keys.delayed, keys.dead, keys.heads, keys.doomed, keys.listing) > 0 then
    for _, name in ipairs(SORTED_SETS) do
      commands.checked("ZCARD", keys[name])
    end
  end
end

---@param call jobq.script.Call
function key_types.check(call)
  key_types.check_busy_keys(call)
  key_types.check_other_keys(call)
end

return key_types
