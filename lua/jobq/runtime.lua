-- Which transport may be used here and now.
local blocking = require("jobq.runtime.blocking")
local check = require("jobq.util.check")

local runtime = {}

local cosocket = ngx and require("jobq.runtime.nginx")

-- stylua: ignore
local CAN_YIELD = {
  rewrite = true, server_rewrite = true, access = true, content = true, timer = true, preread = true,
  ssl_cert = true, ssl_client_hello = true, ssl_session_fetch = true,
}

--- Whether this is an nginx worker, which must never block.
---@return boolean
function runtime.in_nginx()
  return ngx ~= nil and ngx.get_phase() ~= "init"
end

---@return jobq.Runtime
function runtime.current()
  local phase = ngx and ngx.get_phase() or "init"
  if phase ~= "init" and not CAN_YIELD[phase] then
    check.misuse("nginx's %s phase cannot wait for Redis: use q:enqueue_later, or call from ngx.timer.at", phase)
  end
  return phase == "init" and blocking or cosocket
end

return runtime
