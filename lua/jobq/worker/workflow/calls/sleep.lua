-- job:sleep(key, seconds)
local check = require("jobq.util.check")

local SECONDS = check.seconds(0)

---@param call jobq.WorkflowCall
---@param seconds number
---@param options? table
---@return true
return function(call, seconds, options)
  if not SECONDS[2](seconds) then
    call:refuse("the time must be %s", SECONDS[1])
  end
  call:check_options(options, {})
  if not call.entry then
    call:stop(call.store:prepare())
  end
  call:stop(call.store:sleep(call.key, seconds, call.entry))
  return true
end
