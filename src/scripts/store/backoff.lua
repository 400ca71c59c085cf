-- The sorted set `backoff`, by which operators find the delayed jobs that wait for a retry among all the others.
-- It is only an index, and fails no job. An entry outlasts its job's wait, until the next is added or the key expires.
local numbers = require("store.numbers")

local backoff = {}

local MAX_WORDS, MAX_FORGOTTEN = 3000, 2000

---@param call jobq.script.Call
---@param words string[] times and ids in turn
---@param latest number of those times
function backoff.add(call, words, latest)
  local key = call.keys.backoff
  for first = 1, #words, MAX_WORDS do
    if type(redis.pcall("ZADD", key, unpack(words, first, math.min(first + MAX_WORDS - 1, #words)))) ~= "number" then
      return
    end
  end
  local life, left = math.max(math.ceil((latest - call.now) / 1000), 1), redis.call("PTTL", key)
  if left < life then
    redis.call("PEXPIRE", key, numbers.digits(life))
  end
  local over = left > 0 and redis.call("ZCOUNT", key, "-inf", call.stamp) or 0
  if over > 0 then
    redis.call("ZREMRANGEBYRANK", key, "0", math.min(over, MAX_FORGOTTEN) - 1)
  end
end

---@param call jobq.script.Call
---@param ids string[] at most a few thousand
function backoff.remove(call, ids)
  redis.pcall("ZREM", call.keys.backoff, unpack(ids))
end

return backoff
