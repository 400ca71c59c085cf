-- The hash `running`, which says which claim holds an id, and the set `cancelling` of those that were asked to stop.
local commands = require("store.commands")
local indexed = require("store.indexed")
local optional = require("store.optional")

local running = {}

--- Records the holder of ids, and returns those that were free. An id is ready twice, or while it runs, only if its
--- details were evicted and it was enqueued again, or if another program pushed it.
---@param call jobq.script.Call
---@param ids string[] at most a thousand
---@param holder string
---@return string[] free
function running.add(call, ids, holder)
  local key = call.keys.running
  if not ids[2] then
    return redis.call("HSETNX", key, ids[1], holder) == 1 and ids or {}
  end
  local holders, words, count = redis.call("HMGET", key, unpack(ids)), {}, 0
  for i = 1, #ids do
    if not holders[i] then
      words[count + 1], words[count + 2] = ids[i], holder
      count = count + 2
    end
  end
  if indexed.hset(key, words) == #ids then
    return ids
  end
  local free, seen = {}, {}
  for i, id in ipairs(ids) do
    if not (holders[i] or seen[id]) then
      free[#free + 1] = id
    end
    seen[id] = true
  end
  return free
end

---@param call jobq.script.Call
---@param ids string[]
function running.remove(call, ids)
  commands.variadic("HDEL", call.keys.running, ids)
end

---@param call jobq.script.Call
---@param id string
---@return string|false holder
function running.holder(call, id)
  return commands.checked("HGET", call.keys.running, id)
end

---@param call jobq.script.Call
---@return number
function running.count(call)
  return commands.checked("HLEN", call.keys.running)
end

--- Returns false if the job had been asked already.
---@param call jobq.script.Call
---@param id string
---@return boolean
function running.ask_to_stop(call, id)
  return redis.call("SADD", optional.create(call, "cancelling"), id) == 1
end

---@param call jobq.script.Call
---@param id string
---@return boolean
function running.is_cancelled(call, id)
  local key = optional.find(call, "cancelling")
  return key ~= nil and redis.call("SISMEMBER", key, id) == 1
end

--- Forgets that a run was asked to stop, and returns whether it was.
---@param call jobq.script.Call
---@param id string
---@return boolean
function running.take_cancel(call, id)
  local key = optional.find(call, "cancelling")
  return key ~= nil and redis.call("SREM", key, id) == 1
end

return running
