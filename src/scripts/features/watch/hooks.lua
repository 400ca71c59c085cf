-- These hooks are on only while somebody is in q:watch. The hash `watching` has the ids whose next change is to be
-- announced. A watcher asks again when it reads the record, so changes merge for one that is slow.
local commands = require("store.commands")
local endings = require("store.endings")
local meta = require("store.meta")

---@type jobq.script.Hooks
local on = {}

---@param call jobq.script.Call
---@param ids string[]
local function announce(call, ids)
  local key = call.keys.watching
  local is_read, found = pcall(commands.hmget, key, ids)
  for i, is_watched in ipairs(is_read and found or {}) do
    if is_watched then
      redis.call("HDEL", key, ids[i])
      endings.announce(call, ids[i])
    end
  end
end

function on.entered(call, move)
  if move.from ~= "new" then
    announce(call, move.ids)
  end
end

function on.progressed(call, id)
  announce(call, { id })
end

function on.upkeep(call)
  if redis.call("EXISTS", call.keys.watching) == 0 then
    meta.change_settings(call, "watchers=")
  end
end

return on
