-- A runtime is how jobq connects, sleeps and runs things side by side. It knows nothing of Redis.
local blocking = require("jobq.runtime.blocking")
local check = require("jobq.util.check")
local core = require("jobq.core")

local nginx = ngx and require("jobq.runtime.nginx")

--- Sockets have send(bytes, deadline), receive(deadline) and close(). What fails returns nil, the problem,
--- and whether the problem is final, so that trying again cannot help.
---@class jobq.Runtime
---@field connect fun(pool: jobq.Pool, deadline: number, way?: jobq.Way): table?, string, boolean? a socket,
--- and "new" or "reused"
---@field release fun(pool: jobq.Pool, socket: table) returns a socket with no unread reply to its pool
---@field sleep fun(seconds: number)
---@field spawn fun(fn: function, ...: any): any starts a task
---@field wait fun(task: any): boolean, any waits for the task's end, and answers as pcall does
---@field cancel fun(task: any) ends a task that nobody will wait for
---@field await_program fun(process: table, watched: table[], deadline: number) nginx's runtime lacks this and the next
---@field forget_program fun(process: table) is called before its descriptors are closed
---@field semaphore fun(): jobq.Semaphore for a concurrent worker, so the blocking runtime lacks it

---@class jobq.Semaphore
---@field post fun(self: jobq.Semaphore, count: integer)
---@field wait fun(self: jobq.Semaphore, seconds: number): boolean whether it got a unit in time

--- With `always_block` set, even an nginx worker uses the blocking runtime.
local runtime = { always_block = false }

local SECONDS = check.seconds(0)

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
  local cqueues = not ngx and package.loaded.cqueues and require("jobq.runtime.cqueues")
  return cqueues and cqueues.can_yield() and cqueues or phase == "init" and blocking or nginx
end

--- Yields wherever that is possible, and else blocks. Unlike a runtime's own sleep, it is not cut short by a signal.
---@param seconds number
function runtime.sleep(seconds)
  local deadline = core.now() + check.value(seconds, SECONDS, "the time")
  local current = ngx and not CAN_YIELD[ngx.get_phase()] and blocking or runtime.current()
  if ngx then
    ngx.update_time()
  end
  repeat
    current.sleep(deadline - core.now())
  until core.now() >= deadline - (ngx and 0.001 or 0)
  return true
end

if jit then -- A timeout cannot interrupt compiled code, and a loop that polls with this has to end.
  jit.off(runtime.sleep)
end

return runtime
