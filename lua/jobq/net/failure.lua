-- What went wrong with one try at a request, and what that calls for.
local log = require("jobq.util.log")

local failure = {}

---@class jobq.Failure
---@field message string
---@field code string
---@field kind string the same for as long as the same thing is wrong
---@field passing? boolean trying again may help
---@field misplaced? boolean the node is the wrong one to ask, or the connection is spent
---@field silent? boolean the node said nothing in time

-- The first that an error's text contains decides, because Redis 6.2 wraps what a script raised in other text.
local KINDS = {
  { "NOSCRIPT", "redis" },
  { "JOBQ_SHAPE", "shape" },
  { "WRONGTYPE", "redis" },
  { "OOM command not allowed", "full" },
  { "READONLY", "unavailable", misplaced = true },
  { "MASTERDOWN", "unavailable", misplaced = true },
  { "CLUSTERDOWN", "unavailable", misplaced = true },
  { "UNBLOCKED", "unavailable", misplaced = true },
  { "max number of clients", "unavailable", misplaced = true },
  { "TRYAGAIN", "unavailable" },
  { "LOADING", "unavailable" },
  { "BUSY ", "unavailable" },
  { "NOREPLICAS", "unavailable" },
  { "NOAUTH", "auth" },
  { "WRONGPASS", "auth" },
  { "NOPERM", "auth" },
  { "user executing the script can't", "auth" },
  { "ACL failure", "auth" },
}

---@param node jobq.Node
---@param text string an error reply
---@return jobq.Failure
function failure.of_reply(node, text)
  local said = log.printable((text:gsub(" script: %x+, on @user_script.*$", "")))
  local found = { message = ("Redis at %s answered: %s"):format(node.name, said), code = "redis", kind = "error" }
  for _, kind in ipairs(KINDS) do
    if text:find(kind[1], 1, true) then
      found.kind, found.code, found.misplaced = kind[1], kind[2], kind.misplaced
      break
    end
  end
  found.passing = found.code == "unavailable"
  return found
end

---@param node jobq.Node
---@param doing string
---@param problem string
---@param final? boolean
---@return jobq.Failure
function failure.of_link(node, doing, problem, final)
  return {
    message = ("cannot %s Redis at %s: %s"):format(doing, node.name, problem),
    code = "unavailable",
    kind = final and "rejected" or "connection",
    passing = not final,
    silent = problem:find("timeout") ~= nil or problem:find("timed out") ~= nil,
    misplaced = true,
  }
end

--- Something that the routing itself has found, and that may pass.
---@param kind string
---@param message string
---@return jobq.Failure
function failure.passing(kind, message)
  return { message = message, code = "unavailable", kind = kind, passing = true, misplaced = true }
end

return failure
