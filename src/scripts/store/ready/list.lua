-- The recipe's list, where ready jobs of priority 0 wait. Removing an entry from the middle of a long list is slow, so
-- such an entry stays, and is counted in the hash `stale`. An id's stale entries come before its live one.
local commands = require("store.commands")
local numbers = require("store.numbers")
local optional = require("store.optional")

local list = {}

local NEAR = 64 -- This many entries from an end of the list are cheap to search.
local ALL_STALE = "" -- This field of `stale` has the sum of the others. No id is empty.

--- Returns the number of entries, stale ones included. A call asks Redis once, and counts its own changes.
---@param call jobq.script.Call
---@return number
function list.length(call)
  local length = call.list_length
  if not length then
    length = redis.pcall("LLEN", call.keys.queue)
    if type(length) == "table" then
      commands.fail(call.keys.queue, length.err)
    end
    call.list_length = length
  end
  return length
end

---@param call jobq.script.Call
---@param ids string[]
---@param place jobq.script.Place
---@return number ahead how many entries are in front of them
function list.push(call, ids, place)
  local length = call.list_length or list.length(call)
  if place == "front" then
    local reversed = {}
    for i = 1, #ids do
      reversed[i] = ids[#ids + 1 - i]
    end
    commands.variadic("LPUSH", call.keys.queue, reversed)
  else
    commands.variadic("RPUSH", call.keys.queue, ids)
  end
  call.list_length = length + #ids
  return place == "front" and 0 or length
end

---@param call jobq.script.Call
---@param id string
---@return number
function list.count_stale(call, id)
  local key = optional.find(call, "stale")
  return key and tonumber(redis.call("HGET", key, id)) or 0
end

--- Returns whether an entry that is being taken from the list is stale, and then forgets it.
---@param call jobq.script.Call
---@param id string
---@return boolean
local function consume_stale(call, id)
  local count = id ~= ALL_STALE and list.count_stale(call, id) or 0
  if count == 0 then
    return false
  end
  local key = optional.create(call, "stale")
  if redis.call("HINCRBY", key, ALL_STALE, "-1") <= 0 then
    redis.call("UNLINK", key)
  elseif count > 1 then
    redis.call("HSET", key, id, count - 1)
  else
    redis.call("HDEL", key, id)
  end
  return true
end

--- Removes a list that has only stale entries left, so that a long list always means that jobs are waiting.
---@param call jobq.script.Call
local function drop_if_all_stale(call)
  local stale = optional.find(call, "stale")
  if stale and list.count(call) == 0 then
    redis.call("UNLINK", call.keys.queue)
    redis.call("UNLINK", stale)
    call.list_length = 0
  end
end

---@param call jobq.script.Call
---@param count number
---@return string[]? ids those of the first `count` entries that are not stale, or nil if the list is empty
function list.pop(call, count)
  local length, stale = list.length(call), call.optional.stale
  if length == 0 then
    if stale then
      redis.call("UNLINK", stale)
    end
    return nil
  end
  local entries = redis.call("LPOP", call.keys.queue, numbers.usual_digits(count))
  call.list_length = length - #entries
  if not stale then
    return entries
  end
  local ids = {}
  for _, id in ipairs(entries) do
    if not consume_stale(call, id) then
      ids[#ids + 1] = id
    end
  end
  drop_if_all_stale(call)
  return ids
end

---@param call jobq.script.Call
---@param id string
---@param count number
local function add_stale(call, id, count)
  if count > 0 then
    local key = optional.create(call, "stale")
    redis.call("HINCRBY", key, id, count)
    redis.call("HINCRBY", key, ALL_STALE, count)
  end
end

--- A cursor of q:list finds its place by the entries, so they stay while somebody may have one.
---@param call jobq.script.Call
---@return any
local function must_stay(call)
  return redis.call("EXISTS", call.keys.listing) == 1
end

--- Removes an id's live entry.
---@param call jobq.script.Call
---@param id string
function list.remove(call, id)
  local key, length = call.keys.queue, list.length(call)
  local is_near = redis.call("LPOS", key, id, "RANK", "-1", "MAXLEN", NEAR)
  if is_near and not must_stay(call) then
    length = length - redis.call("LREM", key, "-1", id)
  elseif is_near or length > NEAR then
    add_stale(call, id, 1)
  end
  for _ = 1, NEAR do
    local head = redis.call("LINDEX", key, "0")
    if not (head and consume_stale(call, head)) then
      break
    end
    redis.call("LPOP", key)
    length = length - 1
  end
  call.list_length = length
  drop_if_all_stale(call)
end

--- Removes all of an id's entries, unless the list is too long to search.
---@param call jobq.script.Call
---@param id string
---@return boolean removed
function list.remove_every(call, id)
  local key, length = call.keys.queue, list.length(call)
  if length > NEAR * NEAR then
    return false
  elseif must_stay(call) then
    add_stale(call, id, #redis.call("LPOS", key, id, "COUNT", "0") - list.count_stale(call, id))
  else
    call.list_length = length - redis.call("LREM", key, "0", id)
  end
  return true
end

---@param call jobq.script.Call
---@return number
function list.count(call)
  local count = list.length(call) - list.count_stale(call, ALL_STALE)
  return count > 0 and count or 0
end

---@param call jobq.script.Call
---@param from number
---@param count number
---@return string[] entries
function list.range(call, from, count)
  return redis.call("LRANGE", call.keys.queue, from, from + count - 1)
end

---@param call jobq.script.Call
---@return string? id the first that is not stale
function list.head(call)
  for _, id in ipairs(list.range(call, 0, NEAR + 1)) do
    if list.count_stale(call, id) == 0 then
      return id
    end
  end
end

--- Tells whether the entry at a position comes after all the stale ones of its id.
---@param call jobq.script.Call
---@param id string
---@param position number
---@return boolean live
---@return boolean searched whether that took a search of the list up to the position
function list.is_live(call, id, position)
  local stale = list.count_stale(call, id)
  if stale == 0 then
    return true, false
  end
  return redis.call("LPOS", call.keys.queue, id, "RANK", stale + 1, "MAXLEN", position + 1) ~= false, true
end

return list
