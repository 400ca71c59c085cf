-- The hash `running`, which says which claim holds an id, and the set `cancelling` of those that were asked to stop.
local partition = require("lib.partition")
local variadic = require("lib.variadic")
local keys = partition.keys

local running = {}

-- A small hash is a list that every command scans. A value this long makes it a hash table at once.
local LONG_VALUE, MAX_SCANNED = ("-"):rep(65), 16

--- Records the holder of ids, and returns those that were free. An id is ready twice, or while it runs, only if its
--- details were evicted and it was enqueued again, or if another program pushed it.
---@param ids string[] at most a thousand
---@param holder string
---@return string[] free
function running.add(ids, holder)
  local holders, free, seen = redis.call("HMGET", keys.running, unpack(ids)), {}, { [""] = true }
  local words = #ids > MAX_SCANNED and { "", LONG_VALUE } or {}
  local padding, count = #words, 0
  for i = 1, #ids do
    local id = ids[i]
    if not (holders[i] or seen[id]) then
      count, seen[id] = count + 1, true
      free[count], words[padding + 2 * count - 1], words[padding + 2 * count] = id, id, holder
    end
  end
  variadic("HSET", keys.running, words)
  if padding > 0 then
    redis.call("HDEL", keys.running, "")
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
