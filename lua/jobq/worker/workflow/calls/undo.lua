-- job:undo(key, {name, args, options})
local children = require("jobq.worker.workflow.children")

---@param call jobq.WorkflowCall
---@param job table
---@param options? table
---@return true
return function(call, job, options)
  call:check_options(options, {})
  if call.entry then
    return true
  end
  local undo, problem = children.encode_undo(call.workflow.job, job, call.workflow.hooks)
  if not undo then
    call:refuse("%s", problem)
  end
  call:stop(call.store:prepare())
  call:stop(call.store:undo(call.key, assert(undo)))
  call:note_progress()
  return true
end
