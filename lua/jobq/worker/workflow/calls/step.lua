-- job:step(key, fn, options)
local DEFAULTS = require("jobq.protocol.options").DEFAULTS
local check = require("jobq.util.check")
local core = require("jobq.core")
local outcome = require("jobq.worker.outcome")
local protocol = require("jobq.protocol.workflow")

local ANY = check.anything -- The encoder checks them.
local OPTIONS = { attempts = ANY, backoff = ANY, backoff_max = ANY, timeout = ANY }
local NO_TIMEOUT = -1

--- Returns a step's options as a header has a job's. Those at their defaults are there too, to replace the job's.
---@param call jobq.WorkflowCall
---@param options table
---@return string
local function to_letters(call, options)
  if next(options) == nil then
    return ""
  end
  local problem, letters = core.check_defaults(options)
  if problem then
    call:refuse("%s", problem)
  end
  for name, letter in pairs({ attempts = "a", backoff = "b" }) do
    if options[name] and not letters:find(letter, 1, true) then
      letters = letter .. DEFAULTS[name] .. letters
    end
  end
  return letters
end

--- Notes a step's failure, unless it comes from a step within it that has options of its own.
---@param workflow jobq.Workflow
---@param name string
---@param raised any
---@param ended jobq.Outcome
local function note_failure(workflow, name, raised, ended)
  local inner = workflow.step_failure
  if not (inner and rawequal(inner.raised, raised)) then
    workflow.step_failure = { step = name, outcome = ended, raised = raised }
  elseif protocol.parse_step_name(inner.step) == "" then
    inner.step = name
  end
end

--- Calls a step's function, and returns as xpcall does. While it has a timeout of its own, the job's stands still.
---@param call jobq.WorkflowCall
---@param fn function
---@param timeout? number
---@return boolean returned
---@return any first
---@return any second
local function call_function(call, fn, timeout)
  local name, jobs_timeout, used = call.workflow.step, nil, nil
  if timeout then
    jobs_timeout, used = call.store:retime(timeout == math.huge and NO_TIMEOUT or timeout, 0)
  end
  local returned, first, second = xpcall(
    fn,
    core.protect(function(raised)
      note_failure(call.workflow, name, raised, outcome.of_error(raised))
      return raised
    end)
  )
  if jobs_timeout and used then
    call.store:retime(jobs_timeout, used)
  end
  return returned, first, second
end

--- Runs a step, and stores its value.
---@param call jobq.WorkflowCall
---@param fn function
---@param letters string
---@param timeout? number
---@return string value in MessagePack, or "" for nil
local function run(call, fn, letters, timeout)
  local workflow, name = call.workflow, protocol.step_name(call.key, letters)
  local outer, acquired = workflow.step, #workflow.acquired
  call:stop(call.store:prepare())
  call:stop(letters ~= "" and call.store:begin_step(name) or nil)
  workflow:set_step(name)
  local returned, first, second = call_function(call, fn, timeout)
  workflow:release(acquired)
  local ended = returned and outcome.of_call(true, first, second)
  if ended and ended.kind ~= "done" then
    first = outcome.new(ended)
    note_failure(workflow, name, first, ended)
  end
  call:stop()
  if not (ended and ended.kind == "done") then
    workflow:set_step(call.store:is_discarded() and name or outer) -- No handler can catch a timeout.
    call.store:flush_releases()
    error(first, 0)
  end
  local value, problem = "", nil
  if type(ended.result) ~= "nil" then
    value, problem = core.pack(ended.result, "its value")
  end
  if problem then
    call:refuse("%s", problem)
  end
  call:stop(call.store:save(call.key, value))
  workflow:set_step(outer)
  call:note_progress()
  call.store:flush_releases()
  return value
end

---@param call jobq.WorkflowCall
---@param fn fun(): any, any
---@param given? table
---@return any
return function(call, fn, given)
  if type(fn) ~= "function" then
    call:refuse("the second argument must be a function, got %s", type(fn))
  end
  local options = call:check_options(given, OPTIONS)
  local letters = to_letters(call, options)
  local value = call.entry and call.entry.value or run(call, fn, letters, options.timeout)
  if value == "" then
    return nil
  end
  return (core.unpack(value)) -- The first run sees what a replay will.
end
