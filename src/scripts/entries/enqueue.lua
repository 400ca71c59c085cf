-- Enqueues a slice of jobs, which src/redis/slice.c has written.
-- Returns a status letter for each job, or "" if all were queued. If some got other ids, a space and those follow.
local enqueue = require("transitions.enqueue")
local letters = require("jobq.protocol.letters")
local requests = require("transitions.requests")

---@param call jobq.script.Call
---@param slice string
local function check(call, slice)
  local batch = requests.unpack(call, slice)
  return batch, enqueue.check(call, batch)
end

---@param call jobq.script.Call
---@param batch jobq.script.Request[]
---@param checked jobq.script.Checked
local function run(call, batch, checked)
  local statuses, other_ids = enqueue.batch(call, batch, checked)
  if not (statuses or other_ids) then
    return ""
  end
  statuses = statuses or {}
  for i = 1, #batch do
    statuses[i] = statuses[i] or letters.STATUS.queued
  end
  return table.concat(statuses) .. (other_ids and " " .. cmsgpack.pack(other_ids) or "")
end

return { mode = "add", opens = "existing", receipt = true, check = check, run = run }
