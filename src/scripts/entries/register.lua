-- Adds a queue to the set that client:queues reads, which is its key.

---@param call jobq.script.Call
---@param name string
---@param is_forced string "1" to do so on a full Redis too
local function run(call, name, is_forced)
  if is_forced == "1" then
    redis.call("SREM", call.keys[1], "")
  end
  return redis.call("SADD", call.keys[1], name)
end

return { mode = "add", opens = "nothing", run = run }
