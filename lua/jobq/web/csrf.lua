-- A change must carry a token that only the dashboard's own pages hold: a copy of a cookie.
-- A neighbouring port or subdomain can plant that cookie, so the browser's word on the sender counts too.
local core = require("jobq.core")
local http = require("jobq.web.http")

local csrf = {}

---@return string?
local function current()
  local token = ngx.var.cookie_jobq_csrf or ""
  return #token >= 16 and token:match("^%x+$") or nil
end

---@return string token
function csrf.issue()
  local token = current()
  if not token then
    token = core.token()
    http.set_cookie("jobq_csrf", token)
  end
  return token
end

---@return boolean
local function is_same_origin()
  local site, origin = ngx.var.http_sec_fetch_site, ngx.var.http_origin
  if site then
    return site == "same-origin"
  end
  return not origin or origin:match("^https?://(.+)$") == (ngx.var.http_host or "")
end

---@param given? string
---@return boolean
function csrf.accepts(given)
  local token = current()
  return token ~= nil and http.is_secret(given, token) and is_same_origin()
end

return csrf
