-- The recipe's list, where ready jobs of priority 0 wait. Removing an entry from the middle of a long list is slow, so
-- such an entry stays, and is counted in the hash `stale`. An id's stale entries come before its live one.
local partition = require("lib.partition")
local variadic = require("lib.variadic")
local keys = partition.keys

local list = {}

local NEAR = 64 -- This many entries from an end of the list are cheap to search.
local ALL_STALE = "" -- This field of `stale` has the sum of the others. No id is empty.

---@param ids string[]
---@param command "LPUSH"|"RPUSH"
function list.push(ids, command)
  variadic(command, keys.queue, ids)
  if partition.foreign then
    variadic("SADD", keys.native, ids)
  end
end

--- Returns whether an entry that is being taken from the list is stale, and then forgets it.
---@param id string
---@return boolean
local function consume_stale(id)
  local count = id ~= ALL_STALE and tonumber(redis.call("HGET", keys.stale, id))
  if not count then
    return false
  end
  if redis.call("HINCRBY", keys.stale, ALL_STALE, "-1") <= 0 then
    redis.call("UNLINK", keys.stale)
  elseif count > 1 then
    redis.call("HSET", keys.stale, id, count - 1)
  else
    redis.call("HDEL", keys.stale, id)
  end
  return true
end

---@param count number
---@return string[]? ids those of the first `count` entries that are not stale, or nil if the list is empty
function list.pop(count)
  local entries = redis.call("LPOP", keys.queue, string.format("%d", count))
  if not partition.present.stale then
    return entries or nil
  elseif not entries then
    redis.call("UNLINK", keys.stale)
    return nil
  end
  local ids = {}
  for _, id in ipairs(entries) do
    ids[#ids + 1] = not consume_stale(id) and id or nil
  end
  return ids
end

---@param id string
---@return number
function list.count_stale(id)
  return tonumber(redis.call("HGET", keys.stale, id)) or 0
end

---@param id string
---@param count number
local function add_stale(id, count)
  if count > 0 then
    redis.call("HINCRBY", keys.stale, id, count)
    redis.call("HINCRBY", keys.stale, ALL_STALE, count)
    partition.present.stale = true
  end
end

---@param job jobq.script.Job
function list.remove(job)
  local id, length = job.id, redis.call("LLEN", keys.queue)
  local must_stay = partition.present.listing -- A cursor of q:list finds its place by the entries.
  if job.raw and partition.foreign and length <= NEAR * NEAR then -- Another program can push an id many times.
    if must_stay then
      add_stale(id, #redis.call("LPOS", keys.queue, id, "COUNT", "0") - list.count_stale(id))
    else
      redis.call("LREM", keys.queue, "0", id)
    end
    return
  end
  redis.call("SREM", keys.native, id)
  local is_near = redis.call("LPOS", keys.queue, id, "RANK", "-1", "MAXLEN", NEAR)
  if is_near and not must_stay then
    redis.call("LREM", keys.queue, "-1", id)
  elseif is_near or length > NEAR then
    add_stale(id, 1)
  end
  for _ = 1, NEAR do
    local head = redis.call("LINDEX", keys.queue, "0")
    if not (head and consume_stale(head)) then
      break
    end
    redis.call("LPOP", keys.queue)
  end
end

---@return number
function list.count()
  return math.max(redis.call("LLEN", keys.queue) - (tonumber(redis.call("HGET", keys.stale, ALL_STALE)) or 0), 0)
end

---@return string? id the first that is not stale
function list.head()
  for _, id in ipairs(redis.call("LRANGE", keys.queue, "0", NEAR)) do
    if redis.call("HEXISTS", keys.stale, id) == 0 then
      return id
    end
  end
end

---@param from number
---@param count number
---@return string[] entries
function list.range(from, count)
  return redis.call("LRANGE", keys.queue, from, from + count - 1)
end

--- Tells whether the entry at a position comes after all the stale ones of its id.
---@param id string
---@param position number
---@return boolean live
---@return boolean? searched whether that took a search of the list up to the position
function list.is_live(id, position)
  local stale = tonumber(redis.call("HGET", keys.stale, id))
  return not stale or redis.call("LPOS", keys.queue, id, "RANK", stale + 1, "MAXLEN", position + 1) ~= false,
    stale ~= nil
end

return list
