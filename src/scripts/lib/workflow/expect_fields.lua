-- A small hash is a list that every command scans. A long value makes it a hash table, which it then stays.
local LONG_VALUE, MAX_SCANNED = ("-"):rep(65), 16

---@param key string of a hash that exists
---@param count number of the fields that it is going to get
return function(key, count)
  if count > MAX_SCANNED then
    redis.call("HSET", key, "", LONG_VALUE)
    redis.call("HDEL", key, "")
  end
end
