-- job:exec({program, argument...}, options)
local check = require("jobq.util.check")
local core = require("jobq.core")
local log = require("jobq.util.log")
local runtime = require("jobq.runtime")

local MAX_OUTPUT, ERRORS_KEPT = 16 * 1024 * 1024, 2000
local TICK = 0.05 -- It looks for a cancel this often.
local SHORT_TICK = 0.001 -- The same for its exit, where that has no descriptor.

local WORD = check.rule("a string without a zero byte, or a number", function(word)
  return type(word) == "number" or type(word) == "string" and not word:find("\0", 1, true)
end)
local WORDS = check.list_of(WORD)
local ENVIRONMENT = check.rule("a table of names, each with a string, a number or false", function(variables)
  for name, value in pairs(type(variables) == "table" and variables or { false }) do
    if
      not (type(name) == "string" and WORD[2](name) and name:find("^[^=]+$") and (value == false or WORD[2](value)))
    then
      return false
    end
  end
  return true
end)
local OPTIONS = { input = check.string, env = ENVIRONMENT, cwd = WORD, max_output = check.whole(0) }

--- Writes a number alike on each runtime.
---@param word string|number
---@return string
local function to_text(word)
  return type(word) == "number" and word % 1 == 0 and ("%.0f"):format(word) or tostring(word)
end

--- Returns this process's environment with some changes.
---@param changes table<string, string|number|false>
---@return string[]
local function environment_with(changes)
  local list = {}
  for _, variable in ipairs(core.environment()) do
    list[#list + 1] = changes[variable:match("^[^=]*")] == nil and variable or nil
  end
  for name, value in pairs(changes) do
    list[#list + 1] = value and name .. "=" .. to_text(value) or nil
  end
  return list
end

--- A program that a handler runs.
---@class jobq.Program
---@field name string
---@field process table the core's
---@field runtime jobq.Runtime
---@field errors string the end of its standard error
local Program = {}
Program.__index = Program

function Program:close()
  self.runtime.forget_program(self.process)
  self.process:close()
end

---@param argv string[]
---@param options table
---@return string? problem
---@return string? code
function Program:start(argv, options)
  local folder = options.cwd and to_text(options.cwd)
  local ok, problem, is_missing = self.process:start(argv, options.env and environment_with(options.env), folder)
  if not ok then
    local where = folder and (" in the folder '%s'"):format(log.printable(folder)) or ""
    return ("cannot be run%s: %s"):format(where, problem), is_missing and "not_found" or "invalid"
  end
end

--- Feeds the program and reads from it until it has ended.
---@param options table
---@param is_cancelled fun(): boolean
---@return string? output
---@return string? problem
---@return string? code
---@return integer? status
function Program:follow(options, is_cancelled)
  local chunks, size, most = {}, 0, options.max_output or MAX_OUTPUT
  while not is_cancelled() do
    local output, errors, how, status = self.process:pump(options.input or "")
    chunks[#chunks + 1] = output ~= "" and output or nil
    size = size + #output
    self.errors = (self.errors .. errors):sub(-ERRORS_KEPT)
    if size > most then
      return nil, ("wrote more than the %d bytes of max_output"):format(most), "too_big"
    elseif how == "exit" and status == 0 then
      return table.concat(chunks)
    elseif how then
      return nil, (how == "exit" and "exited with status %d" or "was ended by signal %d"):format(status), how, status
    end
    local watched = self.process:descriptors()
    self.runtime.await_program(self.process, watched, core.now() + (watched[1] and TICK or SHORT_TICK))
  end
  return nil, "was ended, since its job is cancelled or no longer this worker's", "cancelled"
end

---@param backend jobq.JobBackend
---@param job table
---@param words (string|number)[]
---@param given? table
---@return string? output
---@return string? message
---@return string? code
---@return integer? status
return function(backend, job, words, given)
  local argv, options = {}, check.options(given, OPTIONS)
  for i, word in ipairs((check.value(words, WORDS, "the program with its arguments"))) do
    argv[i] = to_text(word)
  end
  if runtime.in_nginx() then
    check.misuse("job:exec would block nginx, or lose its program to nginx's own reaping: use a worker outside nginx")
  end
  local program = { name = log.printable(argv[1]), process = core.program(), runtime = runtime.current(), errors = "" }
  local running = backend:programs_of(job) or check.misuse("job:exec is for a handler, while that runs") --[[@as table]]
  running[setmetatable(program, Program)] = true
  local output, status = nil, nil
  local problem, code = program:start(argv, options)
  if not problem then
    output, problem, code, status = program:follow(options, function()
      return backend:is_cancelled(job)
    end)
  end
  program:close()
  running[program] = nil
  if output then
    return output
  end
  local errors = program.errors:gsub("^[\128-\191]+", ""):match("^%s*(.*%S)")
  return nil, ("the program '%s' %s%s"):format(program.name, problem, errors and ": " .. errors or ""), code, status
end
