-- Notes in a worker's lease that it starts a suspect, or has ended one; see transitions/suspicion.lua.
-- Returns 1, or 0 if the job is no longer that claim's.
local lease = require("store.lease")

---@param call jobq.script.Call
---@param id string
---@param worker string
---@param claim string its number
---@param how "alone"|"beside"|"ended" whether other handlers may run beside it
local function run(call, id, worker, claim, how)
  local key, field = call.keys.lease .. worker, lease.suspect_field(claim + 0, id)
  if how == "ended" then
    redis.call("HDEL", key, field, lease.ONLY_SUSPECT)
  elseif not lease.holds(call, id, worker, claim + 0) then
    return 0
  elseif how == "alone" then
    redis.call("HSET", key, lease.ONLY_SUSPECT, field)
  else
    redis.call("HSET", key, field, "1")
  end
  return 1
end

return { mode = "change", run = run }
