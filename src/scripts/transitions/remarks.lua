-- Stores what handlers have said of their runs without I/O; see src/worker/remarks.h.
local jobs = require("store.jobs")
local lease = require("store.lease")

local remarks = {}

--- Notes the step that a run is in. Returns false if the job is no longer that claim's.
---@param call jobq.script.Call
---@param holder {id: string, worker: string, claim: number}
---@param step string as protocol.step_name writes it, or "" outside any
---@return boolean
function remarks.set_step(call, holder, step)
  local job = lease.holds(call, holder.id, holder.worker, holder.claim) and jobs.live(call, holder.id)
  if not job or job.broken then
    return false
  elseif step ~= (job.step or "") then
    jobs.set(call, job, { step = step ~= "" and step })
  end
  return true
end

---@param call jobq.script.Call
---@param worker string
---@param packed string a MessagePack list for each job: its id, its claim's number, and its step
function remarks.apply(call, worker, packed)
  for _, remark in ipairs({ cmsgpack.unpack(packed) }) do
    remarks.set_step(call, { id = remark[1], worker = worker, claim = remark[2] }, remark[3])
  end
end

return remarks
