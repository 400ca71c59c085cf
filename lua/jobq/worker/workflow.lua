-- What job:step, job:sleep and job:await mean in one run of a handler. A store does the remembering: that of
-- workflow/store.lua in a worker, and another in jobq.testing.
local Checkpoints = require("jobq.worker.workflow.checkpoints")
local check = require("jobq.util.check")
local core = require("jobq.core")
local encode_children = require("jobq.worker.workflow.children")
local log = require("jobq.util.log")
local outcome = require("jobq.worker.outcome")
local protocol = require("jobq.protocol.workflow")
local KIND = protocol.KIND

local MAX_KEY = 512
local CALLS = { [KIND.step] = "step", [KIND.sleep] = "sleep", [KIND.await] = "await" }
local SECONDS = check.seconds(0)

--- How the children of an await have ended.
---@class jobq.Awaited
---@field results any[]
---@field failures {position: integer, id: string, state: string, error: string}[]
---@field first_queue? string that of the first failure
---@field overflow? boolean

--- A method that cannot do its part returns the outcome with which the run has to end, after its value if it has one.
---@class jobq.WorkflowStore
---@field recall fun(self, key: string): jobq.Remembered?, jobq.Outcome?
---@field prepare fun(self): jobq.Outcome? is called before anything new is done
---@field save fun(self, key: string, value: string): jobq.Outcome?
---@field sleep fun(self, key: string, seconds: number, entry: jobq.Remembered?): jobq.Outcome?
---@field awaited fun(self, entry: jobq.Remembered, partial?: boolean): jobq.Awaited?, jobq.Outcome? nil if not over
---@field family fun(self, key: string): string
---@field await fun(self, batch: table): jobq.Awaited?, jobq.Outcome?
---@field is_ordered fun(self, queue: string): boolean?, jobq.Outcome?

---@class jobq.Workflow
---@field job table
---@field hooks function[]
---@field store jobq.WorkflowStore
---@field used table<string, true> the keys of this run
---@field ending? jobq.Outcome of the run, whatever the handler goes on to do
local Workflow = {}
Workflow.__index = Workflow

---@param job table
---@param hooks function[] the client's
---@param store jobq.WorkflowStore
---@return jobq.Workflow
function Workflow.new(job, hooks, store)
  return setmetatable({ job = job, hooks = hooks, store = store, used = {} }, Workflow)
end

--- Ends the run if there is an outcome, or was one before. A handler that catches the error changes nothing.
---@param kind string
---@param key any
---@param ending? jobq.Outcome
function Workflow:stop(kind, key, ending)
  if ending and not self.ending then
    local name = type(key) == "string" and "'" .. log.printable(key) .. "'" or log.printable(outcome.describe(key))
    if ending.message then
      ending.message = ("%s %s: %s"):format(CALLS[kind], name, ending.message)
    end
    self.ending = ending
  end
  if self.ending then
    error(self.ending, 0)
  end
end

---@param kind string
---@param key any
---@param format string
---@param ... any
function Workflow:refuse(kind, key, format, ...)
  self:stop(kind, key, outcome.fatal(format:format(...)))
end

--- Takes a key for this run, and returns what is remembered under it.
---@param kind string
---@param key any
---@return jobq.Remembered?
function Workflow:open(kind, key)
  self:stop(kind, key)
  if type(key) ~= "string" or #key == 0 or #key > MAX_KEY then
    local got = type(key) == "string" and #key .. " bytes" or type(key)
    self:refuse(kind, key, "the key must be a string of 1 to %d bytes, got %s", MAX_KEY, got)
  elseif self.used[key] then
    self:refuse(kind, key, 'the key was used before in this run; in a loop, number the keys, as in "page " .. i')
  end
  self.used[key] = true
  local entry, ending = self.store:recall(key)
  self:stop(kind, key, ending)
  if entry and entry.kind ~= kind then
    self:refuse(kind, key, "an earlier run used this key for job:%s", CALLS[entry.kind])
  end
  return entry
end

---@param key string
---@param fn fun(): any, any
---@return any
function Workflow:step(key, fn)
  local entry = self:open(KIND.step, key)
  local value = entry and entry.value
  if type(fn) ~= "function" then
    self:refuse(KIND.step, key, "the second argument must be a function, got %s", type(fn))
  elseif not value then
    self:stop(KIND.step, key, self.store:prepare())
    local ended = outcome.of_call(true, fn())
    self:stop(KIND.step, key)
    if ended.kind ~= "done" then
      error(outcome.new(ended), 0)
    end
    local problem
    if type(ended.result) ~= "nil" then
      value, problem = core.pack(ended.result, "its value")
    end
    if problem then
      self:refuse(KIND.step, key, "%s", problem)
    end
    value = value or ""
    self:stop(KIND.step, key, self.store:save(key, value))
    self.job.attempt = 1 -- Redis forgets the failures before a new step.
  end
  if value == "" then
    return nil
  end
  return (core.unpack(value)) -- The first run sees what a replay will.
end

---@param key string
---@param seconds number
function Workflow:sleep(key, seconds)
  local entry = self:open(KIND.sleep, key)
  if not SECONDS[2](seconds) then
    self:refuse(KIND.sleep, key, "the time must be %s", SECONDS[1])
  end
  if not entry then
    self:stop(KIND.sleep, key, self.store:prepare())
  end
  self:stop(KIND.sleep, key, self.store:sleep(key, seconds, entry))
  return true
end

--- Enqueues an await's children. Only the store of jobq.testing has their results at once.
---@param key string
---@param jobs table
---@param partial boolean?
---@return jobq.Awaited
function Workflow:send(key, jobs, partial)
  local batch, problem = encode_children(self.job, jobs, self.store:family(key), self.hooks)
  if not batch then
    return self:refuse(KIND.await, key, "%s", problem) --[[@as jobq.Awaited]]
  end
  for _, child in ipairs(batch.in_ancestors_groups) do
    local is_ordered, ending = self.store:is_ordered(child.queue)
    self:stop(KIND.await, key, ending)
    if is_ordered then
      local why = "child %d: the ordered group '%s' is invalid for it, since it would wait behind its ancestor for ever"
      self:refuse(KIND.await, key, why, child.position, log.printable(child.group))
    end
  end
  self:stop(KIND.await, key, self.store:prepare())
  batch.key = key
  batch.partial = partial or nil
  local awaited, ending = self.store:await(batch)
  self:stop(KIND.await, key, ending)
  return assert(awaited)
end

---@param options any
---@return string? problem
local function check_await_options(options)
  if type(options) == "nil" then
    return nil
  elseif type(options) ~= "table" then
    return "the options must be a table, got " .. type(options)
  end
  for name, value in pairs(options) do
    if name ~= "partial" then
      return ("unknown option '%s'"):format(outcome.describe(name))
    elseif type(value) ~= "boolean" then
      return "option 'partial' must be a boolean, got " .. type(value)
    end
  end
end

---@param key string
---@param jobs table[]
---@param options? {partial?: boolean}
---@return any[] results
---@return table<integer, string>? errors
function Workflow:await(key, jobs, options)
  local entry = self:open(KIND.await, key)
  local problem = check_await_options(options)
  if problem or type(jobs) ~= "table" then
    self:refuse(KIND.await, key, "%s", problem or ("the children must be a list, got " .. type(jobs)))
  end
  local partial = options and options.partial
  local awaited
  if entry then
    local ending
    awaited, ending = self.store:awaited(entry, partial)
    self:stop(KIND.await, key, ending)
  end
  if not awaited and next(jobs) == nil then
    if entry then
      self:refuse(KIND.await, key, "%s", Checkpoints.REFUSALS.changed)
    end
    awaited = { results = {}, failures = {} }
  end
  if not awaited then
    awaited = self:send(key, jobs, partial)
  end
  local first = awaited.failures[1]
  if awaited.overflow then
    self:refuse(KIND.await, key, "with its children's results, %s", Checkpoints.REFUSALS.bytes)
  elseif first and not partial then
    local format = "%d of %d children failed; the first, %s of queue %s, is %s%s"
    local cause = first.error ~= "" and ": " .. first.error or ""
    local failed = #awaited.failures
    local total = #awaited.results
    self:refuse(KIND.await, key, format, failed, total, first.id, awaited.first_queue, first.state, cause)
  elseif not partial then
    return awaited.results
  end
  local errors = {}
  for _, failure in ipairs(awaited.failures) do
    errors[failure.position] = failure.error ~= "" and failure.error or failure.state
  end
  return awaited.results, errors
end

return Workflow
