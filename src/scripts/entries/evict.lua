-- Recovers some jobs of a worker whose process is known to have ended, without waiting for its lease to run out.
-- Returns {the number of jobs recovered, 1 if the call has to be made again, 1 if the worker had fetched any}.
local key_types = require("store.key_types")
local lease = require("store.lease")
local recover = require("transitions.recover")

---@param call jobq.script.Call
---@param worker string
---@param innocent? string any word, if none of its open jobs is to blame
local function run(call, worker, innocent)
  key_types.check(call)
  local has_fetched = lease.read(call, worker).claims[1]
  local recovered, has_more = recover.from_worker(call, worker, innocent ~= nil)
  return { recovered, has_more and 1 or 0, has_fetched and 1 or 0 }
end

return { mode = "change", opens = "existing", run = run }
