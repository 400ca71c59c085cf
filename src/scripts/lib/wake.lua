-- Wakes one idle worker, who wakes the next if more is left.

---@param key string
return function(key)
  if redis.pcall("LLEN", key) == 0 then
    redis.call("RPUSH", key, "1")
  end
end
