-- job:step(key, fn, options)
local DEFAULTS = require("jobq.protocol.options").DEFAULTS
local check = require("jobq.util.check")
local core = require("jobq.core")
local outcome = require("jobq.worker.outcome")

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

--- Calls a step's function under a timeout of its own. The job's timeout stands still meanwhile.
---@param call jobq.WorkflowCall
---@param fn function
---@param timeout number
---@return any first
---@return any second
local function call_within(call, fn, timeout)
  local jobs_timeout, used = call.store:retime(timeout == math.huge and NO_TIMEOUT or timeout, 0)
  local returned, first, second = xpcall(fn, function(raised)
    call.workflow.step_failure = outcome.of_error(raised)
    return raised
  end)
  call.store:retime(jobs_timeout, used)
  if not returned then
    error(first, 0)
  end
  return first, second
end

--- Runs a step, and stores its value.
---@param call jobq.WorkflowCall
---@param fn function
---@param letters string
---@param timeout? number
---@return string value in MessagePack, or "" for nil
local function run(call, fn, letters, timeout)
  call:stop(call.store:prepare())
  call:stop(call.store:enter_step(call.key, letters))
  local ended = timeout and outcome.of_call(true, call_within(call, fn, timeout)) or outcome.of_call(true, fn())
  call:stop()
  if ended.kind ~= "done" then
    error(outcome.new(ended), 0)
  end
  local value, problem = "", nil
  if type(ended.result) ~= "nil" then
    value, problem = core.pack(ended.result, "its value")
  end
  if problem then
    call:refuse("%s", problem)
  end
  call:stop(call.store:save(call.key, value))
  call.store:leave_step()
  call:note_progress()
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
