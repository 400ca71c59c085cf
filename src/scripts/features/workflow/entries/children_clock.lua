-- Checks that a queue can take children, and returns {Redis's time} for entries/enqueue_children.lua.

---@param call jobq.script.Call
local function run(call)
  call:refuse_if_frozen()
  return { call.stamp }
end

return { mode = "read", opens = "existing", run = run }
