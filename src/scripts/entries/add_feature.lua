-- Adds a feature to a partition's list: to the first when another has asked for it, or to a running job's own.
-- Returns 1.

---@param call jobq.script.Call
---@param name string
local function run(call, name)
  call:add_feature(name)
  return 1
end

return { mode = "change", opens = "existing", run = run }
