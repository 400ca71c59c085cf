-- Which copies have a tag. The sorted set tag:TAG has the live and dead ones, and tagged:TAG the kept records. All
-- scores are 0, so both are in the order of their members. A member is a copy's *place*: its enqueue time, its id's
-- length and its id. That stays the same however the copy moves, so a walk through both sets meets each once.
--
-- Kept records expire without a script, so their members end with that time, and their set expires with the last.
-- A key of the wrong type fails no job: its tag is only not found.
local key_names = require("jobq.protocol.keys")
local numbers = require("store.numbers")

local index = {}

local TIME_DIGITS = 16
local AFTER_ANY_TIME = "\255"

--- Some members for each of some sets. Scores and members come in turn for ZADD.
---@alias jobq.script.TagChanges table<string, string[]>

---@param call jobq.script.Call
---@param tag string
---@param is_kept any
---@return string
function index.key(call, tag, is_kept)
  return key_names.tag(call.keys.base, tag, is_kept)
end

---@param stamp string?
---@param id string
---@return string
function index.place(stamp, id)
  stamp = stamp or ""
  return (#stamp == TIME_DIGITS and stamp or ("0"):rep(TIME_DIGITS - #stamp) .. stamp)
    .. string.format("%03d", #id)
    .. id
end

---@param member string
---@return string place
---@return string id
---@return number? expires for a kept record
function index.parse(member)
  local last = TIME_DIGITS + 3 + (tonumber(member:sub(TIME_DIGITS + 1, TIME_DIGITS + 3)) or 0)
  return member:sub(1, last), member:sub(TIME_DIGITS + 4, last), tonumber(member:sub(last + 1))
end

--- Returns some members of a set, from a place on.
---@param key string
---@param place string "" for the start
---@param count number
---@return string[]
function index.range(key, place, count)
  local members = redis.pcall("ZRANGE", key, "[" .. place, "+", "BYLEX", "LIMIT", "0", count)
  return members.err and {} or members
end

--- Returns the first place that comes after one.
---@param place string
---@return string
function index.after(place)
  return place .. AFTER_ANY_TIME
end

---@param command string
---@param changes jobq.script.TagChanges
function index.apply(command, changes)
  for key, words in next, changes do
    for first = 1, #words, 3000 do
      redis.pcall(command, key, unpack(words, first, math.min(first + 2999, #words)))
    end
  end
end

--- Removes expired members from a window of a set that never empties: at its front, or else anywhere.
---@param call jobq.script.Call
---@param key string
---@param added number
local function prune(call, key, added)
  local first = call.now % 2 == 0 and 0 or math.floor(call.now / 2) % redis.call("ZCARD", key)
  local expired = {}
  for _, member in ipairs(redis.call("ZRANGE", key, first, first + math.min(4 * added + 4, 3000))) do
    if (select(3, index.parse(member)) or 0) < call.now then
      expired[#expired + 1] = member
    end
  end
  index.apply("ZREM", { [key] = expired })
end

--- Adds kept records, of which the last expires after so many milliseconds.
---@param call jobq.script.Call
---@param key string
---@param words string[]
---@param life number
function index.add_kept(call, key, words, life)
  if type(redis.pcall("ZADD", key, unpack(words))) ~= "number" then
    return
  end
  local left = redis.call("PTTL", key)
  if left < life then
    redis.call("PEXPIRE", key, numbers.digits(life))
  end
  if left > 0 then
    prune(call, key, #words / 2)
  end
end

---@param key string
---@param place string
function index.remove_kept(key, place)
  local member = index.range(key, place, 1)[1]
  if member and index.parse(member) == place then
    redis.call("ZREM", key, member)
  end
end

return index
