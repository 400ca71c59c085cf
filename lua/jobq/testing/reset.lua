-- Removes all that jobq has stored for a client, so that the next test starts afresh.
local Client = require("jobq.client")
local check = require("jobq.util.check")
local core = require("jobq.core")
local declared_config = require("jobq.queue.declared_config")
local scan = require("jobq.storage.scan")

local OPTIONS = { force = check.boolean }
local NOT_OURS = "testing.reset would remove every queue from a Redis that testing.server did not start; "
  .. "if that is what you want, pass { force = true }"

---@param router jobq.Router
---@return true? ok
---@return string? message
---@return string? code
local function check_server(router)
  local info, message, code = router:call({ slot = 0, bytes = core.command({ "INFO", "server" }) })
  if code == "unavailable" or code == "unknown" then
    return nil, message, code
  elseif not (type(info) == "string" and info:find("\nconfig_file:[^\n]*/jobq%-testing%.conf%s")) then
    return nil, NOT_OURS, "invalid"
  end
  return true
end

---@param client jobq.Client|{_forget_enqueued?: function}
---@param options? {force?: boolean}
---@return true? ok
---@return string? message
---@return string? code
return function(client, options)
  local is_forced = check.options(options, OPTIONS).force
  if getmetatable(client) ~= Client.class then
    check.misuse("the first argument must be a client")
  elseif client._forget_enqueued then
    client._forget_enqueued()
    return true
  end
  local router = client._router
  local ok = true ---@type any
  local message, code
  if not is_forced then
    ok, message, code = check_server(router)
  end
  if not ok then
    return nil, message, code
  end
  for name in pairs(declared_config.all(router)) do -- Otherwise the next test's worker would restore them.
    declared_config.all(router)[name] = { schedules = {}, settings = {} }
  end
  local function unlink(keys)
    return scan.unlink(router, keys)
  end
  local patterns = { router.config.prefix .. ":{*", router.config.prefix .. ":queues" }
  if router.config.layout == "plain" then -- A queue's list has the queue's own name.
    table.insert(patterns, "job:*")
    table.insert(patterns, "jobDetails:*")
    ok, message, code = client:queues()
    if ok then
      ok, message, code = unlink(ok)
    end
  end
  for _, pattern in ipairs(patterns) do
    if ok then
      ok, message, code = scan.each(router, pattern, unlink)
    end
  end
  if not ok then
    return nil, message, code
  end
  return true
end
