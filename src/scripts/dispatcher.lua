-- Runs one call of an entry. Both loaders end here, and nothing else sees the call's keys and arguments.
--
-- A call on a partition has two keys. The first is `meta`. The second does not exist, which makes a cluster refuse the
-- call while the slot moves: it is the call's receipt, or else `absent`. The first argument is the client's terms, and
-- the entry's own follow.
local Call = require("call")
local key_types = require("store.key_types")
local receipt = require("store.receipt")
local wakeup = require("store.wakeup")

local dispatcher = {}

---@class jobq.script.Entry
---@field mode "read"|"change"|"add" a read writes nothing, a change works on a full Redis too, and an add does not
---@field run fun(call: jobq.script.Call, ...: any): any gets the entry's arguments, or else what `check` returned
---@field check? fun(call: jobq.script.Call, ...: string): any, any what an add has to know before its first write
---@field receipt? boolean a second call with the same token changes nothing, and returns what the first did
---@field opens? jobq.script.Opening by default, a queue that was never used counts as an empty one
---@field may_only_read? boolean a change that also serves a user who may not write

--- Writes what the call has gathered. The features come first, because they may wake workers.
---@param call jobq.script.Call
local function flush(call)
  if call.hooks.flush then
    call:notify("flush")
  end
  wakeup.flush(call)
end

---@param entry jobq.script.Entry
---@param call jobq.script.Call
---@param key string its receipt
---@return any reply
local function add_once(entry, call, key, ...)
  if call.settings.frozen then
    call:refuse_if_frozen(key)
  end
  local checked, more = entry.check(call, ...)
  local earlier = receipt.reserve(key, call.partition.receipt_life)
  if earlier then
    return earlier
  end
  local reply = entry.run(call, checked, more)
  flush(call)
  if reply ~= "" then
    receipt.complete(key, reply, call.partition.receipt_life)
  end
  return reply
end

---@param entry jobq.script.Entry
---@param call jobq.script.Call
---@param key string its receipt
---@return any reply
local function change_once(entry, call, key, ...)
  local earlier = receipt.read(key)
  if earlier then
    return earlier
  end
  key_types.check(call)
  local reply = entry.run(call, ...)
  flush(call)
  if reply ~= "not_found" then
    receipt.write(key, reply, call.partition.receipt_life)
  end
  return reply
end

---@param entry jobq.script.Entry
---@param keys string[]
---@param arguments string[]
---@param is_unlimited boolean whether Redis lets the call write past `maxmemory` already
---@return any reply
function dispatcher.run(entry, keys, arguments, is_unlimited)
  if entry.opens == "nothing" then
    local bare = { keys = keys } ---@type any
    return entry.run(bare, unpack(arguments))
  end
  local call, mode = Call.open(keys[1], arguments[1], entry), entry.mode
  if keys[3] then
    call.reply_size = keys[3]:match("%l+$")
  end
  if mode == "change" and not (is_unlimited or entry.may_only_read) then
    call:ignore_memory_limit()
  end
  if entry.receipt then
    return (mode == "add" and add_once or change_once)(entry, call, keys[2], unpack(arguments, 2))
  end
  local reply = entry.run(call, unpack(arguments, 2))
  if mode ~= "read" then
    flush(call)
  end
  return reply
end

return dispatcher
