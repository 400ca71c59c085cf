-- job:exec({program, argument...}, options)
local check = require("jobq.util.check")
local core = require("jobq.core")
local log = require("jobq.util.log")
local runtime = require("jobq.runtime")

local MAX_OUTPUT, ERRORS_KEPT = 16 * 1024 * 1024, 2000
local TICK = 0.05 -- It looks for a cancel this often.
local SHORT_TICK = 0.001 -- The same for its exit, where that has no descriptor.

local NO_DESCRIPTOR = select(2, core.descriptor_limit())
local BYTES = check.rule("a number of bytes", function(most)
  return type(most) == "number" and most >= 0
end)
local OPTIONS = { input = check.string, env = check.table, cwd = check.string, max_output = BYTES }

local started = setmetatable({}, { __mode = "k" }) ---@type table<jobq.Program, true> those of this process that run

--- Returns an argument as text. A number is written exactly, and alike on each runtime.
---@param word any
---@param what string
---@return string
local function to_text(word, what)
  if type(word) == "number" and word % 1 == 0 and math.abs(word) < 2 ^ 63 then
    return ("%d"):format(word)
  elseif type(word) == "number" then
    local short = ("%.15g"):format(word)
    return tonumber(short) == word and short or ("%.17g"):format(word)
  end
  local text = type(word) == "cdata" and tostring(word):match("^(%-?%d+)U?LL$") or word
  if type(text) ~= "string" or text:find("\0", 1, true) then
    local got = type(text) == "string" and "a zero byte" or rawequal(text, core.null) and "jobq.null" or type(text)
    check.misuse("%s must be a string without a zero byte, or a number, got %s", what, got)
  end
  return text
end

---@param words any
---@return string[]
local function to_argv(words)
  if type(words) ~= "table" then
    check.misuse("the program with its arguments must be a list, got %s", type(words))
  end
  local argv, count = {}, 1
  for position in pairs(words) do
    count = math.max(count, type(position) == "number" and position or check.misuse("the options go in a second table"))
  end
  for i = 1, count do
    argv[i] = to_text(words[i], ("word %d of the command"):format(i))
  end
  return argv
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
    if type(name) ~= "string" or name == "" or name:find("[=%z]") then
      check.misuse("option 'env' must be a table of values by name")
    end
    list[#list + 1] = value and name .. "=" .. to_text(value, ("option 'env.%s'"):format(log.printable(name))) or nil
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
  started[self] = nil
end

--- At the limit of open files, it waits for the other programs to end.
---@param argv string[]
---@param options table
---@param is_cancelled fun(): boolean
---@return string? problem
---@return string? code
function Program:start(argv, options, is_cancelled)
  local folder = options.cwd and to_text(options.cwd, "option 'cwd'")
  local environment = options.env and environment_with(options.env)
  local ok, problem, is_missing = self.process:start(argv, environment, folder)
  while problem == NO_DESCRIPTOR and next(started) and not is_cancelled() do
    self.runtime.sleep(TICK)
    ok, problem, is_missing = self.process:start(argv, environment, folder)
  end
  started[self] = ok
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
      return nil, ("wrote more than the %.0f bytes of max_output"):format(most), "too_big"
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
  local argv, options = to_argv(words), check.options(given, OPTIONS)
  if runtime.in_nginx() then
    check.misuse("job:exec would block nginx, or lose its program to nginx's own reaping: use a worker outside nginx")
  end
  local program = { name = log.printable(argv[1]), process = core.program(), runtime = runtime.current(), errors = "" }
  local running = backend:programs_of(job) or check.misuse("job:exec is for a handler, while that runs") --[[@as table]]
  running[setmetatable(program, Program)] = true
  local output, status = nil, nil
  local function is_cancelled()
    return backend:is_cancelled(job)
  end
  local problem, code = program:start(argv, options, is_cancelled)
  if not problem then
    output, problem, code, status = program:follow(options, is_cancelled)
  end
  program:close()
  running[program] = nil
  if output then
    return output
  end
  local errors = program.errors:gsub("^[\128-\191]+", ""):match("^%s*(.*%S)")
  return nil, ("the program '%s' %s%s"):format(program.name, problem, errors and ": " .. errors or ""), code, status
end
