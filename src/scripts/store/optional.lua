-- The keys that a sync would have to consult, and that most partitions do not have. One command finds which exist.
-- Apart from `wake`, which is written last, only this module has their names. So no code can create one without the
-- rest of the call knowing of it.
-- After `optional.survey`, which any check of key types makes, `call.optional` has those that exist by name.
local commands = require("store.commands")
local memo = require("store.memo")

local optional = {}

-- Each name and its type. The likeliest come first, because a survey ends when it has found all that exist.
-- stylua: ignore
local KEYS_AND_TYPES = {
  "wake", "list", "ranked", "zset", "followups", "zset", "expiring", "zset", "sizes", "hash", "stale", "hash",
  "cancelling", "set",
}

local NOTHING = {}

---@type fun(base: string): string[]
local keys_under = memo.of(function(base)
  local keys = {}
  for i = 1, #KEYS_AND_TYPES / 2 do
    keys[i] = base .. KEYS_AND_TYPES[2 * i - 1]
  end
  return keys
end)

--- Finds the keys that exist, and fails if one has the wrong type.
---@param call jobq.script.Call
---@return table<string, string> keys by name
function optional.survey(call)
  if call.optional then
    return call.optional
  end
  local keys = keys_under(call.keys.base)
  local left = redis.call("EXISTS", unpack(keys))
  if left == 0 then
    call.optional = NOTHING
    return NOTHING
  end
  local found = {}
  for i = 1, #keys do
    local kind = redis.call("TYPE", keys[i]).ok
    if kind == KEYS_AND_TYPES[2 * i] then
      found[KEYS_AND_TYPES[2 * i - 1]] = keys[i]
      left = left - 1
    elseif kind ~= "none" then
      commands.refuse_type(keys[i], kind)
    end
    if left == 0 then
      break
    end
  end
  call.optional = found
  return found
end

--- Returns a key for reading or removing, unless it is known not to exist.
---@param call jobq.script.Call
---@param name string
---@return string?
function optional.find(call, name)
  return (call.optional or optional.survey(call))[name]
end

--- Returns a key for adding to it.
---@param call jobq.script.Call
---@param name string
---@return string
function optional.create(call, name)
  local found = optional.survey(call)
  if found == NOTHING then
    found = {}
    call.optional = found
  end
  found[name] = found[name] or call.keys.base .. name
  return found[name]
end

--- Returns all the keys, for removing a queue whatever they hold.
---@param call jobq.script.Call
---@return string[]
function optional.all(call)
  return { unpack(keys_under(call.keys.base)) }
end

return optional
