-- Stores the receipt of an operation of several calls, if the key holds nothing yet or what the caller expects.
--
-- ARGV: schema, token, the expected value, the new value, its life. Returns what the key holds afterwards.
local partition = require("lib.partition")

partition.open()
partition.ignore_memory_limit()
local key = partition.keys.receipt .. ARGV[2]
local stored = redis.call("GET", key)
if stored and stored ~= ARGV[3] then
  return stored
end
redis.call("SET", key, ARGV[4], "PX", ARGV[5])
return ARGV[4]
