-- Stages some fields and values of an imported job's checkpoints; see features/workflow/staging.lua. Returns 1.
local meta = require("store.meta")
local staging = require("features.workflow.staging")

---@param call jobq.script.Call
---@param token string
---@param place string "first" for the first slice
---@param ... string
local function run(call, token, place, ...)
  local key = staging.key(call, token)
  meta.touch(call)
  call:add_feature("steps")
  if place == "first" then
    redis.call("UNLINK", key)
  elseif redis.call("EXISTS", key) == 0 then -- The earlier slices are gone, which the job's import will say.
    return 1
  end
  redis.call("HSET", key, ...)
  redis.call("PEXPIRE", key, staging.LIFE)
  return 1
end

return { mode = "add", opens = "existing", run = run }
