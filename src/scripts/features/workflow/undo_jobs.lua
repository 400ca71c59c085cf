-- An undo on the partition where it runs. The hash `undo_jobs` has the live ones, each with the address of the job that
-- it undoes. The string undone:ID has the state of one that has ended, until a day after that job has heard of it. So
-- an undo that is sent again is enqueued once.
local messages = require("features.workflow.messages")
local protocol = require("jobq.protocol.workflow")
local workflow_keys = require("features.workflow.keys")

local undo_jobs = {}

local DAY = "86400000"

--- Tells the job that an undo belongs to of its state.
---@param call jobq.script.Call
---@param id string
---@param address string
---@param state string
function undo_jobs.tell(call, id, address, state)
  local token, number = protocol.parse_undo_id(id)
  local message = messages.id(protocol.MESSAGE.undo_state, token or "", 30, call:unique_time())
  messages.post(call, message, { address }, { number = number, state = state })
end

--- Notes the end of a job, if it is an undo.
---@param call jobq.script.Call
---@param id string
---@param state string
function undo_jobs.note_end(call, id, state)
  local keys = workflow_keys.of(call)
  local address = protocol.parse_undo_id(id) and redis.call("HGET", keys.undo_jobs, id)
  if address then
    redis.call("HDEL", keys.undo_jobs, id)
    redis.call("SET", keys.undone .. id, state)
    undo_jobs.tell(call, id, address, state)
  end
end

--- Notes that a dead job is being retried, if it is an undo.
---@param call jobq.script.Call
---@param job jobq.script.Job
function undo_jobs.revive(call, job)
  local parent = protocol.parse_undo_id(job.id) and redis.call("HGET", job.key, "jobq:parent")
  local _, address = protocol.parse_parent(parent or "")
  if address then
    redis.call("HSET", workflow_keys.of(call).undo_jobs, job.id, address)
    undo_jobs.tell(call, job.id, address, "enqueued")
  end
end

--- Notes that the word of an undo has arrived.
---@param call jobq.script.Call
---@param id string
function undo_jobs.delivered(call, id)
  redis.call("PEXPIRE", workflow_keys.of(call).undone .. id, DAY)
end

return undo_jobs
