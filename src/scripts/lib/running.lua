-- The hash `running`, which says which claim holds an id, and the set `cancelling` of those that were asked to stop.
local partition = require("lib.partition")
local variadic = require("lib.variadic")
local keys = partition.keys

local running = {}

--- Records the holder of ids, and returns those that were free. An id is ready twice, or while it runs, only if its
--- details were evicted and it was enqueued again, or if another program pushed it.
---@param ids string[] at most a thousand
---@param holder string
---@return string[] free
function running.add(ids, holder)
  local holders, words, count = redis.call("HMGET", keys.running, unpack(ids)), {}, 0
  for i = 1, #ids do
    if not holders[i] then
      words[count + 1], words[count + 2], count = ids[i], holder, count + 2
    end
  end
  if require("lib.indexed").hset(keys.running, words) == #ids then
    return ids
  end
  local free, seen = {}, {}
  for i, id in ipairs(ids) do
    free[#free + 1], seen[id] = not (holders[i] or seen[id]) and id or nil, true
  end
  return free
end

---@param ids string[]
function running.remove(ids)
  variadic("HDEL", keys.running, ids)
end

---@param id string
---@return string|false holder
function running.holder(id)
  return partition.read("HGET", keys.running, id)
end

---@param id string
---@return boolean
function running.is_cancelled(id)
  return partition.read("SISMEMBER", keys.cancelling, id) == 1
end

---@return number
function running.count()
  return redis.call("HLEN", keys.running)
end

return running
