-- A runtime is how jobq connects, sleeps and runs things side by side. It knows nothing of Redis.
local blocking = require("jobq.runtime.blocking")
local check = require("jobq.util.check")

local nginx = ngx and require("jobq.runtime.nginx")

--- Sockets have send(bytes, deadline), receive(deadline) and close(). What fails returns nil, the problem,
--- and whether the problem is final, so that trying again cannot help.
---@class jobq.Runtime
---@field connect fun(pool: jobq.Pool, deadline: number): table?, string, boolean? a socket and "new" or "reused"
---@field release fun(pool: jobq.Pool, socket: table) returns a socket with no unread reply to its pool
---@field sleep fun(seconds: number)
---@field spawn fun(fn: function, ...: any): any starts a task
---@field wait fun(task: any): boolean, any waits for the task's end, and answers as pcall does
---@field cancel fun(task: any) ends a task that nobody will wait for

--- With `always_block` set, even an nginx worker uses the blocking runtime.
local runtime = { always_block = false }

-- stylua: ignore
local CAN_YIELD = {
  rewrite = true, server_rewrite = true, access = true, content = true, timer = true, preread = true,
  ssl_cert = true, ssl_client_hello = true, ssl_session_fetch = true,
}

--- Whether this is an nginx worker, which must never block.
---@return boolean
function runtime.in_nginx()
  return ngx ~= nil and not runtime.always_block and ngx.get_phase() ~= "init"
end

---@return jobq.Runtime
function runtime.current()
  local phase = ngx and not runtime.always_block and ngx.get_phase() or "init"
  if phase ~= "init" and not CAN_YIELD[phase] then
    check.misuse("nginx's %s phase cannot wait for Redis: use q:enqueue_later, or call from ngx.timer.at", phase)
  end
  return phase == "init" and blocking or nginx
end

return runtime
