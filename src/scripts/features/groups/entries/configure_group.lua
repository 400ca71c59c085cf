-- Changes a group's overrides or its pause. Returns 1.
local groups = require("features.groups.state")
local key_types = require("store.key_types")

---@param call jobq.script.Call
---@param name string
---@param changes string words "name=value" to set, and "name=" to clear
local function run(call, name, changes)
  if changes:find("=%S") then
    call:need_feature("groups")
  elseif not groups.are_used(call) then
    return 1
  end
  key_types.check(call)
  local extras = groups.change(call, name).extras
  local own = extras.own or {}
  for setting, value in changes:gmatch("([%w_]+)=(%S*)") do
    if setting == "paused" then
      extras.paused = value ~= "" or nil
    elseif setting == "throttled" then
      extras.throttled_until = nil
    else
      own[setting] = tonumber(value)
    end
  end
  extras.own = next(own) and own or nil
  extras.rate_until = nil
  return 1
end

return { mode = "change", opens = "existing", run = run }
