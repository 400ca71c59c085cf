-- Which transport may be used here and now.
local blocking = require("jobq.net.blocking")
local check = require("jobq.check")

local transport = {}

local cosocket = ngx and require("jobq.nginx.cosocket")

-- stylua: ignore
local CAN_YIELD = {
  rewrite = true, server_rewrite = true, access = true, content = true, timer = true, preread = true,
  ssl_cert = true, ssl_client_hello = true, ssl_session_fetch = true,
}

--- Whether this is an nginx worker, which must never block.
---@return boolean
function transport.in_nginx()
  return ngx ~= nil and ngx.get_phase() ~= "init"
end

---@return jobq.Transport
function transport.current()
  local phase = ngx and ngx.get_phase() or "init"
  if phase ~= "init" and not CAN_YIELD[phase] then
    check.misuse("nginx's %s phase cannot wait for Redis: use q:enqueue_later, or call from ngx.timer.at", phase)
  end
  return phase == "init" and blocking or cosocket
end

return transport
