-- Removes a closed partition that the queue no longer has. Returns 1.

---@param call jobq.script.Call
local function run(call)
  local keys = call.keys
  redis.call("DEL", keys.meta, keys.wake, keys.leases, keys.doomed, keys.timings)
  return 1
end

return { mode = "change", opens = "unchecked", run = run }
