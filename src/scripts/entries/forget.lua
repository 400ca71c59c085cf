-- Removes an id's marker. Returns 1 if it had one, and else 0.

---@param call jobq.script.Call
---@param id string
local function run(call, id)
  return redis.call("DEL", call.keys.marker .. id)
end

return { mode = "change", run = run }
