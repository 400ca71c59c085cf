local MAX_WORDS = 4000 -- Lua's stack holds about twice that. It is even, so pairs stay together.

--- Calls a command on a key with a list of words: not at all if that is empty, and in parts if it is long.
---@param command string
---@param key string
---@param words (string|number)[]
return function(command, key, words)
  for first = 1, #words, MAX_WORDS do
    redis.call(command, key, unpack(words, first, math.min(first + MAX_WORDS - 1, #words)))
  end
end
