-- Gets jobq's code into Redis. It is a library of Redis Functions where the server and the ACL allow that, and one
-- script for EVALSHA elsewhere. Both have the same source, but Redis rebuilds a script's modules at every call.
-- A request is made as an FCALL, and becomes an EVALSHA on its way if it has to.
local core = require("jobq.core")

local MAX_LIBRARIES = 4
local RELOAD_AFTER = 1 -- A library that vanishes again within this time is not worth loading for now.
local RETRY_FUNCTIONS_AFTER = 60

-- Redis refuses a function up front in these states. A script gets further: it can find its receipt, or only read.
local REFUSED_UP_FRONT = { ["OOM command not allowed"] = true, NOREPLICAS = true, MISCONF = true, READONLY = true }

--- What is known of one node.
---@class jobq.Loaded
---@field loads integer how often this client has loaded either form there
---@field library_at number when it last loaded the library
---@field scripts_until number it sends no FCALL before this time
---@field why? string what Redis said against functions

---@class jobq.Loader
---@field router jobq.Router
---@field nodes table<string, jobq.Loaded> by the name that Router:owner gives
---@field script_call? string the first two words of an EVALSHA
local Loader = {}
Loader.__index = Loader

---@param router jobq.Router
---@return jobq.Loader
function Loader.new(router)
  return setmetatable({ router = router, nodes = {} }, Loader)
end

local library_name ---@type string?

--- Names are global, and processes of another release may share the server, so the name has the source's digest.
---@return string
local function library()
  library_name = library_name or ("jobq_" .. core.sha1(core.library("")):sub(1, 12))
  return library_name
end

--- Returns the name of an entry's function.
---@param entry string
---@return string
function Loader.function_name(entry)
  return library() .. "_" .. entry
end

---@param request jobq.Request
---@return jobq.Loaded
function Loader:state(request)
  local name = self.router:owner(request.slot)
  self.nodes[name] = self.nodes[name] or { loads = 0, library_at = -math.huge, scripts_until = 0 }
  return self.nodes[name]
end

--- Returns what to send for a request.
---@param request jobq.Request
---@return string
function Loader:bytes(request)
  if not request.entry then
    return request.bytes
  end
  local state = self:state(request)
  request.loads_seen = state.loads
  if state.scripts_until > 0 and core.now() < state.scripts_until then
    request.as_script = true
  end
  if not request.as_script then
    return request.bytes
  end
  self.script_call = self.script_call or ("$7\r\nEVALSHA\r\n$40\r\n%s\r\n"):format(core.sha1(core.script()))
  local count, rest = request.bytes:match("^%*(%d+)\r\n%$5\r\nFCALL\r\n%$%d+\r\n[%w_]+\r\n()")
  local last_word = ("$%d\r\n%s\r\n"):format(#request.entry, request.entry) -- It tells the script which entry to run.
  return ("*%d\r\n"):format(count + 1) .. self.script_call .. request.bytes:sub(rest) .. last_word
end

--- Makes room for this release's library. A process whose own goes with the others loads it again.
---@param endpoint jobq.Endpoint
---@param deadline number
local function remove_old_libraries(endpoint, deadline)
  local libraries = endpoint:ask({ "FUNCTION", "LIST", "LIBRARYNAME", "jobq_*" }, deadline) or {}
  for _, listed in ipairs(libraries[MAX_LIBRARIES] and libraries or {}) do
    local name = listed[2]
    if name ~= library() and name:find("^jobq_" .. ("%x"):rep(12) .. "$") then
      endpoint:ask({ "FUNCTION", "DELETE", name }, deadline)
    end
  end
end

---@param state jobq.Loaded
---@param why string
local function use_scripts(state, why)
  state.scripts_until = core.now() + RETRY_FUNCTIONS_AFTER
  state.why = why
end

---@param state jobq.Loaded
---@param endpoint jobq.Endpoint
---@param deadline number
---@return jobq.Failure? of the connection
local function load_library(state, endpoint, deadline)
  remove_old_libraries(endpoint, deadline)
  local _, problem = endpoint:ask({ "FUNCTION", "LOAD", core.library(library()) }, deadline)
  if problem and problem.kind == "connection" then
    return problem
  elseif problem and not problem.message:find("already exists", 1, true) then
    use_scripts(state, problem.message)
  else
    state.loads = state.loads + 1
    state.library_at = core.now()
  end
end

--- Tells whether an error says that this server or this user has no functions. Servers and proxies word that in many
--- ways, so it is any error that comes neither from jobq's code nor from a known state.
---@param found jobq.Failure
---@return boolean
local function denies_functions(found)
  return not found.in_script and (found.kind == "error" or found.kind == "NOPERM")
end

--- Does what a failed call needs to be sent again, if loading or the other form can help.
---@param request jobq.Request
---@param node jobq.Node
---@param found jobq.Failure
---@param deadline number
---@return boolean resend
---@return jobq.Failure? failure why loading has failed
function Loader:mend(request, node, found, deadline)
  local state, endpoint = self:state(request), self.router:endpoint(node)
  local is_missing = found.kind == "NOSCRIPT" or found.kind == "Function not found"
  local problem
  if is_missing and state.loads ~= request.loads_seen then -- Something was loaded after this request had gone out.
    return true
  elseif found.kind == "NOSCRIPT" then
    problem = select(2, endpoint:ask({ "SCRIPT", "LOAD", core.script() }, deadline))
    state.loads = state.loads + (problem and 0 or 1)
  elseif request.as_script then
    return false
  elseif is_missing and core.now() >= math.max(state.library_at + RELOAD_AFTER, state.scripts_until) then
    problem = load_library(state, endpoint, deadline)
  elseif is_missing or REFUSED_UP_FRONT[found.kind] then
    request.as_script = true
  elseif denies_functions(found) then
    use_scripts(state, found.message)
  else
    return false
  end
  return not problem, problem
end

--- Returns why a request went through EVALSHA, if Redis has refused functions.
---@param request jobq.Request
---@return string?
function Loader:why_script(request)
  return request.as_script and self:state(request).why or nil
end

return Loader
