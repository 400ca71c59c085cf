-- Stores the receipt of an operation of several calls, if its key holds nothing yet or what the caller expects.
-- Returns what the key holds afterwards.

---@param call jobq.script.Call
---@param token string
---@param expected string
---@param value string
---@param life string milliseconds
local function run(call, token, expected, value, life)
  local key = call.keys.receipt .. token
  local stored = redis.call("GET", key)
  if stored and stored ~= expected then
    return stored
  end
  redis.call("SET", key, value, "PX", life)
  return value
end

return { mode = "change", run = run }
