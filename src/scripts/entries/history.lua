-- Returns {Redis's time, the fields of one span's hash, what has happened since the last sample}. It takes a sample
-- first if one is due, since a queue with no worker has no upkeep.
local commands = require("store.commands")
local history = require("store.history")

---@param call jobq.script.Call
---@param span string
local function run(call, span)
  history.sample(call, redis.call("HGET", call.keys.meta, "sampled"))
  return { call.now, commands.checked("HGETALL", call.keys.history .. span), history.unsampled(call) }
end

return { mode = "change", may_only_read = true, run = run }
