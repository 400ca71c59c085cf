-- Returns, for each schedule, {key, next tick, the fields of its hash}.
local commands = require("store.commands")

---@param call jobq.script.Call
local function run(call)
  local ticks, schedules = commands.checked("ZRANGE", call.keys.ticks, "0", "-1", "WITHSCORES"), {}
  for i = 1, #ticks, 2 do
    local fields = commands.checked("HGETALL", call.keys.schedule .. ticks[i])
    schedules[#schedules + 1] = { ticks[i], tonumber(ticks[i + 1]), fields }
  end
  return schedules
end

return { mode = "read", run = run }
