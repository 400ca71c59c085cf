-- The dashboard's requests and responses, and the refusals that cut a page short.
-- luacheck: globals ngx
local core = require("jobq.core")
local read_file = require("jobq.util.read_file")

local http = {}

local POLICY = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
  .. "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
local STATUS_OF_CODE = { invalid = 400, too_big = 400, not_found = 404, conflict = 409, queue_full = 409 }
local ASSET_KINDS = { ["page.css"] = "text/css", ["page.js"] = "text/javascript", ["icon.svg"] = "image/svg+xml" }
local FOLDER = debug.getinfo(1, "S").source:match("^@(.*/)")

local assets = {}
for name, kind in pairs(ASSET_KINDS) do
  local body = assert(read_file(FOLDER .. name))
  assets[name] = { kind = kind, body = body, version = core.sha1(body):sub(1, 8) }
end

---@param fields? table as nginx parses them: a repeated one is a list, and one with no value is true
---@return table<string, string>
local function strings(fields)
  local kept = {}
  for name, value in pairs(fields or kept) do
    kept[name] = type(value) == "string" and value or nil
  end
  return kept
end

function http.query()
  return strings((ngx.req.get_uri_args()))
end

---@param encoded? string a query string, with or without its question mark
---@return table<string, string>
function http.decode(encoded)
  return strings((ngx.decode_args(((encoded or ""):gsub("^%?", "")))))
end

function http.form()
  ngx.req.read_body()
  return http.decode(ngx.req.get_body_data())
end

--- A copy of a query with some fields changed. `false` removes one. A notice is for one page, so it is never copied.
---@param query table
---@param changes? table
---@return table
function http.amend(query, changes)
  local amended = {}
  for name, value in pairs(query) do
    amended[name] = name ~= "did" and value or nil
  end
  for name, value in pairs(changes or {}) do
    amended[name] = value or nil
  end
  return amended
end

---@param field? string
---@return integer?
function http.whole(field)
  return field and #field <= 16 and field:find("^%d+$") and tonumber(field) or nil
end

--- Has every link of this request carry a field, so that a viewer's choice lasts from page to page.
---@param name string
---@param value? string
function http.keep(name, value)
  ngx.ctx.jobq_kept = { [name] = value }
end

--- A link to a page of the dashboard.
---@param query table<string, string|number?>
---@return string
function http.link(query)
  local fields, kept = {}, not query.asset and ngx.ctx.jobq_kept
  for name, value in pairs(kept and next(kept) and http.amend(kept, query) or query) do
    local written = type(value) == "number" and ("%.0f"):format(value) or value
    fields[#fields + 1] = ngx.escape_uri(name) .. "=" .. ngx.escape_uri(written)
  end
  table.sort(fields)
  return "?" .. table.concat(fields, "&")
end

---@param status integer
---@param kind string
---@param body string
---@param caching? string
function http.send(status, kind, body, caching)
  local header = ngx.header
  ngx.status = status
  header["Content-Type"] = kind .. "; charset=utf-8"
  header["Content-Length"] = #body
  header["Cache-Control"] = caching or "no-store"
  header["Content-Security-Policy"] = POLICY
  header["X-Content-Type-Options"] = "nosniff"
  header["Referrer-Policy"] = "same-origin"
  ngx.print(body)
end

---@param link string
function http.redirect(link)
  ngx.header["Location"] = link
  return http.send(303, "text/plain", "")
end

---@param name string
---@return string
function http.asset_link(name)
  return http.link({ asset = name, v = assets[name].version })
end

---@param name string
function http.send_asset(name)
  if not assets[name] then
    return http.send(404, "text/plain", "Not found\n")
  end
  return http.send(200, assets[name].kind, assets[name].body, "private, max-age=86400")
end

--- Adds a cookie to those that `authorize` may have set.
---@param name string
---@param value string
---@param path? string the one under which the browser sends it back
function http.set_cookie(name, value, path)
  local secure = (ngx.var.scheme == "https" or ngx.var.http_x_forwarded_proto == "https") and "; Secure" or ""
  local cookie = ("%s=%s; Path=%s; HttpOnly; SameSite=Lax%s"):format(name, value, path or "/", secure)
  require("ngx.resp").add_header("Set-Cookie", cookie)
end

--- Compares digests, so that the time it takes tells nothing about the secret.
---@param given any
---@param secret string
---@return boolean
function http.is_secret(given, secret)
  return type(given) == "string" and core.sha1(given) == core.sha1(secret)
end

---@alias jobq.Refusal {status: integer, message: string}

---@param status integer
---@param message string
---@return any never
function http.refuse(status, message)
  error({ status = status, message = message })
end

--- Passes on the results of a jobq call that succeeded.
---@param result any
---@param second any
---@param code? string
---@return any, any
function http.must(result, second, code)
  if result == nil then
    http.refuse(STATUS_OF_CODE[code] or 503, second)
  end
  return result, second
end

---@param respond function
---@param ... any
---@return jobq.Refusal?
function http.attempt(respond, ...)
  local ok, raised = xpcall(respond, debug.traceback, ...)
  if not ok and type(raised) ~= "table" then
    error(raised, 0)
  end
  return not ok and raised or nil
end

return http
