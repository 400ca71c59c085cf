-- Whether the viewer of a page may change things. `authorize` may refuse with an answer of its own, such as a
-- redirect, which must not take the page's place. So it is asked in a request of its own, for "?access=write".
-- luacheck: globals ngx
local permission = {}

permission.READ_ONLY = "This dashboard is read-only. To allow changes, run jobq web with --writable, "
  .. "or give serve the option writable = true."
permission.REFUSED = "This dashboard is read-only for you. To make changes, ask whoever runs it for write access."

--- Answers "?access=write" with 204 or 403.
---@param authorize fun(access: string): any
function permission.answer(authorize)
  local question = ngx.ctx.jobq_question or {}
  question.answer = "refused" -- in case `authorize` does not return
  question.answer = authorize("write") == true and "allowed" or "refused"
  if not ngx.headers_sent then
    ngx.status = question.answer == "allowed" and 204 or 403
    ngx.header["Cache-Control"] = "no-store"
  end
end

--- Asks in a subrequest. Some builds of nginx make none under HTTP/2: page.js then asks, and hides the buttons.
---@return "allowed"|"refused"|"unknown"
function permission.ask()
  local question = { answer = "unknown" }
  local args = ngx.req.get_uri_args()
  local context = setmetatable({ jobq_question = question }, { __index = ngx.ctx })
  args.access = "write"
  pcall(ngx.location.capture, ngx.var.uri, { args = args, ctx = context, copy_all_vars = true })
  return question.answer
end

return permission
