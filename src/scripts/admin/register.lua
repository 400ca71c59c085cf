-- Adds a queue to the set that client:queues reads. KEYS: that set. ARGV: the name, "1" to do so on a full Redis too.
if ARGV[2] == "1" then
  redis.call("SREM", KEYS[1], "")
end
return redis.call("SADD", KEYS[1], ARGV[1])
