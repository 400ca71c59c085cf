-- Ends the lease of a worker whose process is known to have ended, without waiting for that lease to run out.
-- Returns the number of jobs recovered.
local key_types = require("store.key_types")
local recover = require("transitions.recover")

---@param call jobq.script.Call
---@param worker string
local function run(call, worker)
  key_types.check(call)
  return recover.from_worker(call, worker)
end

return { mode = "change", opens = "existing", run = run }
