-- job:receive(key, name or names, options)
local check = require("jobq.util.check")
local core = require("jobq.core")

local MAX_NAMES = 100
local SECONDS = check.seconds(0)
local OPTIONS = {
  timeout = check.rule(SECONDS[1] .. ", or math.huge", function(value)
    return value == math.huge or SECONDS[2](value)
  end),
}

---@alias jobq.SignalWait {key: string, names: string[], timeout?: number}

---@param call jobq.WorkflowCall
---@param given any
---@return string[]
local function read_names(call, given)
  local list, names = type(given) == "table" and given or { given }, {}
  for _ in next, list do
    local position = #names + 1
    if position > MAX_NAMES then
      call:refuse("it is past the limit of %d names", MAX_NAMES)
    elseif type(rawget(list, position)) == "nil" then
      call:refuse("the names must be a list; options come after it")
    end
    local name, problem = core.check_id(list[position], "signal's name")
    if not name then
      call:refuse("%s%s", list == given and ("name %d: "):format(position) or "", problem)
    end
    names[position] = name
  end
  if not names[1] then
    call:refuse("it needs the name of a signal, or a list of them, after its key")
  end
  return names
end

---@param call jobq.WorkflowCall
---@param names string|integer|(string|integer)[]
---@param options? {timeout?: number}
---@return any value
---@return string name or "timeout"
return function(call, names, options)
  local wait = { key = call.key, names = read_names(call, names) }
  wait.timeout = call:check_options(options, OPTIONS).timeout
  if wait.timeout == math.huge then
    wait.timeout = nil
  end
  if not call.entry then
    call:stop(call.store:prepare())
  end
  local heard = call:unless_ended(call.store:receive(wait, call.entry)).heard
  if not call.entry then
    call:note_progress()
  end
  if not heard then
    return nil, "timeout"
  end
  return core.unpack(heard.value), heard.name
end
