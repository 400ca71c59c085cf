-- Lets a blocked job go on, once what it waits for has happened.
local wake = require("transitions.wake")
local workflow_keys = require("features.workflow.keys")

local resume = {}

---@param call jobq.script.Call
---@param id string
---@param token string of the checkpoints of the copy that is meant
function resume.job(call, id, token)
  if redis.call("HGET", workflow_keys.of(call).tokens, id) == token then
    wake.unblock(call, id, function(job)
      return job.checkpoints == token
    end)
  end
end

return resume
