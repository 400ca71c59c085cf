-- What a handler's return or error means. Its values are never compared: on LuaJIT even `== nil` can call __eq.
local check = require("jobq.util.check")
local core = require("jobq.core")
local excerpt = require("jobq.util.excerpt")
local secrets = require("jobq.util.secrets")

local outcome = {}

local MAX_TEXT = 8192
local SECONDS = check.seconds(0)

--- The kinds that no handler can cause by itself.
---@alias jobq.OwnKind "deferred"|"split"

---@class jobq.Outcome
---@field kind "done"|"failed"|"fatal"|"later"|"throttled"|"interrupted"|"suspended"|"handed_back"|jobq.OwnKind
---@field count? integer of a split, the size of the next batch
---@field key? string of the sleep or await at which it is suspended
---@field ticket? string in place of that, a jobq.Ticket in MessagePack
---@field timed_out? boolean
---@field together? boolean the failure is that of a whole batch
---@field message? string
---@field traceback? string
---@field unhandled? boolean the failure is that there is no handler
---@field seconds? number
---@field result? any
---@field packed? string a child's result, in MessagePack
local Outcome = {}

--- Middleware that catches errors can meet one.
function Outcome:__tostring()
  return self.message or ("jobq: the run ends as %s"):format((self.kind:gsub("_", " ")))
end

--- Makes an outcome that can be raised.
---@param fields table
---@return jobq.Outcome
function outcome.new(fields)
  return setmetatable(fields, Outcome)
end

---@param text string
---@return string
local function cut(text)
  return excerpt.start(text, MAX_TEXT)
end

---@param value table
---@return string
local function describe_table(value)
  for _, field in ipairs({ "message", "msg", "error", "err" }) do
    if type(rawget(value, field)) == "string" then
      return secrets.masked(cut(rawget(value, field)))
    end
  end
  local parts = {}
  for key, item in next, value do
    local plain = type(item) == "string" or type(item) == "number" or type(item) == "boolean"
    if (type(key) == "string" or type(key) == "number") and #parts < 20 then
      parts[#parts + 1] = key .. " = " .. (plain and secrets.shown(key, cut(tostring(item))) or type(item))
    end
  end
  table.sort(parts)
  return "{" .. table.concat(parts, ", ") .. "}"
end

--- Any value as text, whatever its __tostring does.
---@param value any
---@return string
function outcome.describe(value)
  if type(value) == "string" then
    return cut(value)
  end
  local meta = debug.getmetatable(value)
  if type(value) == "table" and not (meta and rawget(meta, "__tostring")) then
    return cut(describe_table(value))
  end
  local ok, text = pcall(tostring, value)
  if ok and type(text) == "string" then
    return cut(text)
  end
  return "a " .. type(value) .. " whose __tostring failed"
end

---@param message any
---@return jobq.Outcome
function outcome.fatal(message)
  return setmetatable(
    { kind = "fatal", message = type(message) == "nil" and "fatal" or outcome.describe(message) },
    Outcome
  )
end

---@param seconds number
---@return jobq.Outcome
function outcome.later(seconds)
  return setmetatable({ kind = "later", seconds = check.value(seconds, SECONDS, "the delay") }, Outcome)
end

---@param seconds number
---@return jobq.Outcome
function outcome.throttle(seconds)
  return setmetatable({ kind = "throttled", seconds = check.value(seconds, SECONDS, "the pause") }, Outcome)
end

--- A failure that names the pause before its retry.
---@param message any
---@param seconds number
---@return jobq.Outcome
function outcome.retry(message, seconds)
  check.value(seconds, SECONDS, "the pause, after the message,")
  local text = type(message) == "nil" and "retry" or outcome.describe(message)
  return setmetatable({ kind = "failed", message = text, seconds = seconds }, Outcome)
end

---@param name string
---@return jobq.Outcome
function outcome.no_handler(name)
  local message = ("no handler for the job name '%s'"):format(name)
  return setmetatable({ kind = "failed", message = message, unhandled = true }, Outcome)
end

--- The message handler of a handler's call.
---@param raised any
---@return jobq.Outcome
function outcome.of_error(raised)
  if debug.getmetatable(raised) == Outcome then
    return raised
  end
  local trace = core.traceback(3)
  local is_nil = type(raised) == "nil" or rawequal(raised, "<no error object>") -- Lua 5.5 passes nil on as that.
  local message = is_nil and "the handler raised nil" or outcome.describe(raised)
  return setmetatable({ kind = "failed", message = message, traceback = cut(trace) }, Outcome)
end

--- The outcome of a handler whose coroutine will not be resumed.
---@param message string
---@param thread? thread
---@return jobq.Outcome
function outcome.of_abort(message, thread)
  local traceback = thread and cut(debug.traceback(thread))
  return setmetatable({ kind = "failed", message = message, traceback = traceback }, Outcome)
end

---@param returned boolean whether the call returned, rather than raised
---@param first any
---@param second any
---@return jobq.Outcome
function outcome.of_call(returned, first, second)
  if debug.getmetatable(first) == Outcome then
    return first
  elseif not returned then -- Memory or stack ran out, so that not even the message handler ran.
    return {
      kind = "failed",
      message = first == "error in error handling" and "stack overflow" or outcome.describe(first),
    }
  elseif first or type(second) == "nil" then
    return { kind = "done", result = first }
  elseif debug.getmetatable(second) == Outcome then
    return second
  end
  return { kind = "failed", message = outcome.describe(second) }
end

local TOLD = { done = "done", failed = "failed", fatal = "fatal", later = "later", throttled = "throttled" }

--- Tells middleware what a handler's values mean. They may come as pcall gives them.
---@param ... any
---@return "done"|"failed"|"fatal"|"later"|"throttled"|"suspended" kind
---@return string? message of a failure
function outcome.name(...)
  local result = outcome.of_call(true, select(rawequal((...), true) and 2 or 1, ...))
  return TOLD[result.kind] or "suspended", result.message
end

return outcome
