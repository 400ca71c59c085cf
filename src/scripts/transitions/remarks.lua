-- Stores what handlers have said of their runs without I/O; see src/worker/remarks.h.
local jobs = require("store.jobs")
local kept = require("store.kept")
local lease = require("store.lease")
local running = require("store.running")
local story = require("store.story")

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

--- The lines of a run that was cancelled go to the record that the cancel has left.
---@param call jobq.script.Call
---@param holder {id: string, worker: string, claim: number}
---@param sent {lines: string, count: number, last: number}
local function add_lines(call, holder, sent)
  local id, run = holder.id, lease.holder(holder.worker, holder.claim)
  local job = running.holder(call, id) == run and jobs.live(call, id) or nil
  if job and running.is_cancelled(call, id) then
    local record = kept.read(call, id)
    job = record and record.stamp == job.stamp and record or nil
  end
  if job and not job.broken then
    story.add_lines(job, run, sent)
  end
end

---@param call jobq.script.Call
---@param worker string
---@param packed string a MessagePack list for each job: its id, its claim's number, its step or false, and perhaps
--- lines of its log, how many those are, and the number of the last
function remarks.apply(call, worker, packed)
  for _, remark in ipairs({ cmsgpack.unpack(packed) }) do
    local holder = { id = remark[1], worker = worker, claim = remark[2] }
    if remark[3] then
      remarks.set_step(call, holder, remark[3])
    end
    if remark[4] then
      add_lines(call, holder, { lines = remark[4], count = remark[5], last = remark[6] })
    end
  end
end

return remarks
