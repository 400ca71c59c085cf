-- Adds a feature to the first partition, which another has asked for. Returns 1.

---@param call jobq.script.Call
---@param name string
local function run(call, name)
  call:add_feature(name)
  return 1
end

return { mode = "change", opens = "existing", run = run }
