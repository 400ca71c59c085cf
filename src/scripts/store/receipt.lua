-- A receipt holds the reply to a call, in case that is sent again.
local receipt = {}

--- Makes the first write of a call that adds jobs. That write needs memory, so a full Redis refuses the call here.
--- The receipt starts as "", which is the reply when every job was queued.
---@param key string
---@param life string milliseconds
---@return any reply nil if the call is to go on; else the first call's reply, or the refusal
function receipt.reserve(key, life)
  local earlier = redis.pcall("SET", key, "", "PX", life, "GET")
  if not earlier then
    return nil
  elseif type(earlier) == "string" then
    receipt.complete(key, earlier, life)
    return earlier
  end
  -- Redis is full. A WAIT after this call needs a write to wait for, which is why the receipt's life is set again.
  return redis.call("PEXPIRE", key, life) == 1 and redis.call("GET", key) or earlier
end

--- KEEPTTL would not do. If the clock has gone back in this call, Redis 7.0 takes the reserved receipt for expired,
--- and the new one would stay for good.
---@param key string of a reserved receipt
---@param reply string
---@param life string milliseconds
function receipt.complete(key, reply, life)
  redis.call("SET", key, reply, "PX", life)
end

---@param key string
---@return any reply
function receipt.read(key)
  local packed = redis.call("GET", key)
  return packed and (cmsgpack.unpack(packed))
end

---@param key string
---@param reply any
---@param life string milliseconds
function receipt.write(key, reply, life)
  redis.call("SET", key, cmsgpack.pack(reply), "PX", life)
end

return receipt
