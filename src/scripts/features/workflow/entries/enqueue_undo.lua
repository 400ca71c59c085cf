-- Enqueues an undo once, however often it is sent. It is accepted work, so no limit and no full Redis refuses it.
-- Returns 1 if this partition has messages that are due, and else 0.
local cancel = require("transitions.cancel")
local enqueue = require("transitions.enqueue")
local jobs = require("store.jobs")
local key_types = require("store.key_types")
local lifecycle = require("features.workflow.lifecycle")
local meta = require("store.meta")
local notes = require("store.notes")
local protocol = require("jobq.protocol.workflow")
local requests = require("transitions.requests")
local running = require("store.running")
local undo_jobs = require("features.workflow.undo_jobs")
local workflow_keys = require("features.workflow.keys")

--- Ends an undo that is lost or expired, since this queue may have no worker.
---@param call jobq.script.Call
---@param id string
local function look_after(call, id)
  if running.holder(call, id) then
    return
  elseif not jobs.live(call, id) then
    lifecycle.lose(call, id)
  elseif notes.is_expired(call, id) then
    cancel.expire(call, { id })
  end
end

---@param call jobq.script.Call
---@param parent string its field jobq:parent
---@param slice string
local function run(call, parent, slice)
  call:refuse_if_frozen()
  local keys, batch = workflow_keys.of(call), requests.unpack(call, slice)
  local id, address = batch[1].id, select(2, protocol.parse_parent(parent))
  call:add_feature("steps")
  call:add_feature("undos")
  local checked = { any_live = enqueue.check(call, batch).any_live, unmarked = true, unlimited = true }
  key_types.check(call)
  meta.touch(call)
  local ended = redis.call("GET", keys.undone .. id)
  if ended then
    undo_jobs.tell(call, id, address, ended)
  elseif redis.call("HSETNX", keys.undo_jobs, id, address) == 1 then
    batch[1].shared = { "jobq:parent", parent }
    enqueue.batch(call, batch, checked)
  else
    look_after(call, id)
  end
  return call:ask("success") and 1 or 0
end

return { mode = "change", opens = "existing", run = run }
