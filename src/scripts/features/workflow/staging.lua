-- An imported job's checkpoints can be too large for one call. They are staged in slices, and the job then takes them.
local letters = require("jobq.protocol.letters")
local workflow_keys = require("features.workflow.keys")

local staging = { LIFE = "600000" }

---@param call jobq.script.Call
---@param token string
---@return string
function staging.key(call, token)
  return workflow_keys.of(call).checkpoints .. "staged:" .. token
end

---@param call jobq.script.Call
---@param token string
---@return string? status why a job cannot have these checkpoints
function staging.refusal(call, token)
  if redis.call("EXISTS", workflow_keys.of(call).checkpoints .. token) == 1 then
    return letters.STATUS.duplicate
  elseif redis.call("EXISTS", staging.key(call, token)) == 0 then
    return letters.IMPORT_STATUS.unstaged
  end
end

--- Gives a new copy the checkpoints that were staged for it.
---@param call jobq.script.Call
---@param job jobq.script.Job
---@param is_live boolean
function staging.adopt(call, job, is_live)
  local keys, token = workflow_keys.of(call), job.restored.memory
  redis.call("RENAME", staging.key(call, token), keys.checkpoints .. token)
  redis.call("PERSIST", keys.checkpoints .. token)
  job.checkpoints = token
  if is_live then
    redis.call("HSET", keys.tokens, job.id, token)
  end
  if redis.call("HEXISTS", keys.checkpoints .. token, "undos") == 1 then
    call:add_feature("undos")
    if is_live then
      redis.call("ZADD", keys.undoing, "0", token)
    end
  end
end

return staging
