local MAX_WORDS = 3000 -- Some servers take fewer than 4,000 in a command. It is even, so pairs stay together.

--- Calls a command on a key with a list of words: not at all if that is empty, and in parts if it is long.
---@param command string
---@param key string
---@param words (string|number)[]
---@return number sum of the replies
return function(command, key, words)
  local sum, first, count = 0, 1, #words
  while count - first >= MAX_WORDS do
    sum, first = sum + redis.call(command, key, unpack(words, first, first + MAX_WORDS - 1)), first + MAX_WORDS
  end
  return count > 0 and sum + redis.call(command, key, unpack(words, first, count)) or 0
end
