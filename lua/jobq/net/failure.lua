-- What went wrong with one try at a request, and what that calls for.
local core = require("jobq.core")
local log = require("jobq.util.log")

local failure = {}

---@class jobq.Failure
---@field message string
---@field code string
---@field kind string equal for failures with the same cause, so that a log can report it once
---@field temporary? boolean trying again may help
---@field reroute? boolean the next try needs another node or a new connection
---@field in_script? boolean jobq's code in Redis has raised it
---@field timed_out? boolean the node said nothing in time

local DENIED_IN_SCRIPT = "user executing the script can't" -- Before version 7.2, Redis does not say which command.

-- The first entry found anywhere in the text applies, since Redis 6.2 wraps what a script raised in other text.
local KINDS = {
  { "NOSCRIPT", "redis" },
  { "Function not found", "redis" },
  { "JOBQ_SHAPE", "schema" },
  { "WRONGTYPE", "redis" },
  { "CROSSSLOT", "redis" },
  { "OOM command not allowed", "full" },
  { "READONLY", "unavailable", reroute = true },
  { "MASTERDOWN", "unavailable", reroute = true },
  { "CLUSTERDOWN", "unavailable", reroute = true },
  { "UNBLOCKED", "unavailable", reroute = true },
  { "max number of clients", "unavailable", reroute = true },
  { "MISCONF", "unavailable", reroute = true },
  { "NOREPLICAS", "unavailable", reroute = true },
  { "Protocol error", "redis", reroute = true },
  { "TRYAGAIN", "unavailable" },
  { "LOADING", "unavailable" },
  { "BUSY ", "unavailable" },
  { "NOAUTH", "auth", reroute = true },
  { "WRONGPASS", "auth" },
  { "NOPERM", "auth" },
  { DENIED_IN_SCRIPT, "auth" },
  { "ACL failure", "auth" },
}

---@param node jobq.Node
---@param text string an error reply
---@return jobq.Failure
function failure.of_reply(node, text)
  local place = text:find(" script: [%w_]+, on @user_%l+")
  local said = log.printable(text:sub(1, (place or 0) - 1))
  local found = { message = ("Redis at %s answered: %s"):format(node.name, said), code = "redis", kind = "error" }
  for _, kind in ipairs(KINDS) do
    if text:find(kind[1], 1, true) then
      found.kind, found.code, found.reroute = kind[1], kind[2], kind.reroute
      break
    end
  end
  if text:find("accessing undeclared key", 1, true) then
    found.message = found.message .. " (start Dragonfly with --default_lua_flags=allow-undeclared-keys)"
  elseif found.kind == DENIED_IN_SCRIPT then
    found.message = found.message .. " (jobq doctor names what the user lacks)"
  end
  found.temporary = found.code == "unavailable"
  found.in_script = place ~= nil
  return found
end

local WRONG, UNWANTED = "wrong user name or password", "it does not ask for this kind of password"
local LOGIN_REFUSALS = {
  ["^WRONGPASS"] = WRONG,
  ["^ERR invalid password"] = WRONG,
  ["^ERR invalid username"] = WRONG,
  ["^ERR AUTH .*without any password configured"] = UNWANTED,
  ["^ERR Client sent AUTH, but no password is set"] = UNWANTED,
  ["^ERR wrong number of arguments"] = UNWANTED,
  ["^ERR unknown command"] = UNWANTED,
}

--- Only a refusal is final. Any other error, such as a proxy's or an identity service's, may pass.
---@param node jobq.Node
---@param text string the error reply to AUTH
---@param password string
---@return jobq.Failure
function failure.of_login(node, text, password)
  for pattern, cause in pairs(LOGIN_REFUSALS) do
    if text:find(pattern) then
      local why = cause
      if why == WRONG and (password:find("^%s") or password:find("%s$")) then
        why = why .. (" (the password %s with a space)"):format(password:find("%s$") and "ends" or "starts")
      end
      return { message = ("Redis at %s refused the login: %s"):format(node.name, why), code = "auth", kind = "login" }
    end
  end
  -- An error can quote the command, and may shorten the password as it does so.
  local quoted = password ~= "" and text:find(password:sub(1, 8), 1, true) or #text + 1
  local found = failure.of_reply(node, text:sub(1, quoted - 1):match("^[^'`\"]*"))
  return found.code == "redis" and not text:find("^DENIED") and failure.temporary("login", found.message) or found
end

---@param node jobq.Node
---@param doing string
---@param problem string
---@param final? boolean
---@return jobq.Failure
function failure.of_link(node, doing, problem, final)
  local limit, words = core.descriptor_limit()
  if problem:lower():find(words:lower(), 1, true) then
    problem = ("%s (the limit of open files is %d: see ulimit -n)"):format(problem, limit)
  end
  return {
    message = ("cannot %s Redis at %s: %s"):format(doing, node.name, problem),
    code = "unavailable",
    kind = final and "rejected" or "connection",
    temporary = not final,
    timed_out = problem:find("timeout") ~= nil or problem:find("timed out") ~= nil,
    reroute = true,
  }
end

--- A temporary failure that the client itself has detected.
---@param kind string
---@param message string
---@return jobq.Failure
function failure.temporary(kind, message)
  return { message = message, code = "unavailable", kind = kind, temporary = true, reroute = true }
end

return failure
