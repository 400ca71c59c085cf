-- Returns, for each live worker, {id, the age of its status, its status in MessagePack or nil}.
local commands = require("store.commands")

local MAX_WORKERS = 2000

---@param call jobq.script.Call
local function run(call)
  local workers = commands.checked("ZRANGEBYSCORE", call.keys.leases, call.stamp, "+inf", "LIMIT", "0", MAX_WORKERS)
  for i, worker in ipairs(workers) do
    local status, at = unpack(redis.pcall("HMGET", call.keys.lease .. worker, "status", "status_at"))
    workers[i] = { worker, call.now - (tonumber(at) or call.now), status or false }
  end
  return workers
end

return { mode = "read", run = run }
