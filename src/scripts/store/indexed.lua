-- A small hash or sorted set is a list that Redis scans for every word of a command. One long word makes it convert the
-- key to a hash table, which it then stays.
local commands = require("store.commands")

local indexed = {}

local MAX_SCANNED = 32

--- No id or name is this long, or empty. Redis takes long to repeat a single character so often.
---@return string
local function long_word()
  return ("-----------------------------------------"):rep(25)
end

--- Prepares a hash that exists for fields that will come later.
---@param key string
---@param count number
function indexed.expect_fields(key, count)
  if 2 * count > MAX_SCANNED then
    redis.call("HSET", key, "", long_word())
    redis.call("HDEL", key, "")
  end
end

---@param key string
---@param words string[] fields and values
---@return number added
function indexed.hset(key, words)
  local converts = #words > MAX_SCANNED
  if converts then
    redis.call("HSET", key, "", long_word())
  end
  local added = commands.variadic("HSET", key, words)
  if converts then
    redis.call("HDEL", key, "")
  end
  return added
end

---@param key string
---@param words string[] scores and members
function indexed.zadd(key, words)
  local long = #words > MAX_SCANNED and long_word()
  local added = long and redis.call("ZADD", key, "NX", "0", long) == 1
  commands.variadic("ZADD", key, words)
  if added then
    redis.call("ZREM", key, long)
  end
end

return indexed
