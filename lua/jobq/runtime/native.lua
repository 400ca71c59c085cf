-- nginx's own functions, where a gateway has replaced them.
--
-- Kong runs the callbacks of ngx.timer in a pool of long-lived timers. A job's timeout would end one of those for good,
-- the calls of a repeating timer never overlap there, and the pool stops serving when a reload begins.
local native = {}

---@param delay number
---@param callback function
---@return any ok
---@return string? problem
function native.timer_at(delay, callback, ...)
  return (rawget(_G, "native_timer_at") or ngx.timer.at)(delay, callback, ...)
end

---@param interval number
---@param callback function
---@return any ok
---@return string? problem
function native.timer_every(interval, callback, ...)
  return (rawget(_G, "native_timer_every") or ngx.timer.every)(interval, callback, ...)
end

--- Kong and APISIX give each socket a `connect` that hides the one in its metatable.
---@param tcp table
---@return function
function native.connect_of(tcp)
  local methods = getmetatable(tcp)
  return methods and rawget(methods, "connect") or tcp.connect
end

return native
