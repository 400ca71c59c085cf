-- Ways to call Redis that all of store/ needs.
local commands = {}

local MAX_WORDS = 3000 -- Some servers take fewer than 4,000 in a command. It is even, so pairs stay together.
local MAX_UNLINKED = 16 -- Only a small batch can have large jobs, which are worth freeing in the background.

---@param key string
---@param found string its type
function commands.refuse_type(key, found)
  error("WRONGTYPE the key " .. key .. " holds a " .. found .. " that is not jobq's", 0)
end

--- Raises the error of a command, and names its key if that has the wrong type.
---@param key string
---@param message string
function commands.fail(key, message)
  if message:find("WRONGTYPE", 1, true) then
    commands.refuse_type(key, redis.call("TYPE", key).ok)
  end
  error(message, 0)
end

--- Calls a command on a key that may have the wrong type.
---@param command string
---@param key string
---@return any
function commands.checked(command, key, ...)
  local reply = redis.pcall(command, key, ...)
  if type(reply) == "table" and reply.err then
    commands.fail(key, reply.err)
  end
  return reply
end

--- Calls a command on a key with a list of words: not at all if that is empty, and in parts if it is long.
---@param command string
---@param key string
---@param words (string|number)[]
---@return number sum of the replies
function commands.variadic(command, key, words)
  local sum, count = 0, #words
  if count <= MAX_WORDS then
    return count > 0 and redis.call(command, key, unpack(words)) or 0
  end
  for first = 1, count, MAX_WORDS do
    local last = first + MAX_WORDS - 1
    sum = sum + redis.call(command, key, unpack(words, first, last < count and last or count))
  end
  return sum
end

--- Reads any number of a hash's fields.
---@param key string
---@param fields string[]
---@return (string|false)[]
function commands.hmget(key, fields)
  local values = fields[1] and redis.call("HMGET", key, unpack(fields, 1, math.min(MAX_WORDS, #fields))) or {}
  for first = MAX_WORDS + 1, #fields, MAX_WORDS do
    local last = math.min(first + MAX_WORDS - 1, #fields)
    for i, value in ipairs(redis.call("HMGET", key, unpack(fields, first, last))) do
      values[first + i - 1] = value
    end
  end
  return values
end

---@param keys string[] at most a few thousand
function commands.delete(keys)
  if keys[1] then
    redis.call(keys[MAX_UNLINKED + 1] and "DEL" or "UNLINK", unpack(keys))
  end
end

--- Returns the lowest score of a sorted set.
---@param key string
---@return number?
function commands.first_score(key)
  return tonumber(commands.checked("ZRANGE", key, "0", "0", "WITHSCORES")[2])
end

return commands
