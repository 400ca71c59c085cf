-- One run of a handler that takes steps. It has the keys that are used, and ends the run. Each call of a job is a file
-- of workflow/calls/. A store does the remembering: that of workflow/store.lua in a worker, or jobq.testing's.
local log = require("jobq.util.log")
local outcome = require("jobq.worker.outcome")
local protocol = require("jobq.protocol.workflow")

local MAX_KEY = 512

--- A method that cannot do its part returns the outcome with which the run has to end, after its value if it has one.
---@class jobq.WorkflowStore
---@field recall fun(self, key: string, kind: string): jobq.Remembered?, jobq.Outcome?
---@field prepare fun(self): jobq.Outcome? is called before anything new is done
---@field begin_step fun(self, name: string): jobq.Outcome? is called before a step that has options of its own
---@field set_step fun(self, name: string) says which step the run is in, as protocol.step_name writes it, or ""
---@field is_discarded fun(self): boolean
---@field retime fun(self, timeout: number, used: number): number, number see claims:retime in src/worker/watchdog.c
---@field save fun(self, key: string, value: string): jobq.Outcome?
---@field sleep fun(self, key: string, seconds: number, entry: jobq.Remembered?): jobq.Outcome?
---@field receive fun(self, wait: jobq.SignalWait, entry: jobq.Remembered?): jobq.Receive?, jobq.Outcome?
---@field undo fun(self, key: string, undo: jobq.Child): jobq.Outcome?
---@field shape fun(self, entry: jobq.Remembered): jobq.Shape?, jobq.Outcome?
---@field awaited fun(self, entry: jobq.Remembered, partial?: boolean): jobq.Awaited?, jobq.Outcome? nil if not over
---@field family fun(self, key: string): string
---@field await fun(self, batch: table): jobq.Awaited?, jobq.Outcome?
---@field is_ordered fun(self, queue: string): boolean?, jobq.Outcome?
---@field can_reach fun(self, limiter: jobq.Limiter): boolean
---@field acquire fun(self, acquired: jobq.Acquired[], replayed: jobq.Want[]|false|nil): jobq.Outcome?, string? the
--- second value is a limiter that has no room, if `replayed` is false
---@field release fun(self, grant: string) does no I/O
---@field flush_releases fun(self)

---@class jobq.Workflow
---@field job table
---@field hooks function[]
---@field store jobq.WorkflowStore
---@field used table<string, true> the keys of this run
---@field ending? jobq.Outcome of the run, whatever the handler goes on to do
---@field acquired jobq.Acquired[] the calls of job:acquire outside any step, and in the steps that are under way
---@field step string the one that the run is in, or ""
---@field step_failure? {step: string, outcome: jobq.Outcome, raised: any} the last
local Workflow = {}
Workflow.__index = Workflow

--- One call of a job.
---@class jobq.WorkflowCall
---@field workflow jobq.Workflow
---@field store jobq.WorkflowStore
---@field kind string
---@field key any
---@field entry? jobq.Remembered what is remembered under the key
local Call = {}
Call.__index = Call

---@param job table
---@param hooks function[] the client's
---@param store jobq.WorkflowStore
---@return jobq.Workflow
function Workflow.new(job, hooks, store)
  return setmetatable({ job = job, hooks = hooks, store = store, used = {}, acquired = {}, step = "" }, Workflow)
end

--- Ends the run if there is an outcome, or was one before. A handler that catches the error changes nothing.
---@param ending? jobq.Outcome
function Workflow:stop(ending)
  self.ending = self.ending or ending
  if self.ending then
    error(self.ending, 0)
  end
end

--- Gives back the slots of the calls of job:acquire, apart from the first few.
---@param kept integer
function Workflow:release(kept)
  for position = #self.acquired, kept + 1, -1 do
    local grant = table.remove(self.acquired, position).grant
    if grant then
      self.store:release(grant)
    end
  end
end

--- Does what Workflow:stop does, and has a failure name this call.
---@param ending? jobq.Outcome
function Call:stop(ending)
  local key = self.key
  if ending and ending.message and not self.workflow.ending then
    local name = type(key) == "string" and "'" .. log.printable(key) .. "'" or log.printable(outcome.describe(key))
    ending.message = ("%s %s: %s"):format(protocol.KIND_NAMES[self.kind], name, ending.message)
  end
  self.workflow:stop(ending)
end

--- Passes on what a method of the store has returned, unless that ends the run.
---@generic T
---@param value T?
---@param ending? jobq.Outcome
---@return T
function Call:unless_ended(value, ending)
  self:stop(ending)
  return value
end

---@param format string
---@param ... any
function Call:refuse(format, ...)
  self:stop(outcome.fatal(format:format(...)))
end

--- Refuses options that break their rules, and returns the others.
---@param options any
---@param rules table<string, jobq.Rule>
---@return table
function Call:check_options(options, rules)
  if type(options) == "nil" then
    return {}
  elseif type(options) ~= "table" then
    self:refuse("the options must be a table, got %s", type(options))
  end
  for name, value in next, options do
    local rule = rules[name]
    if not rule then
      self:refuse("unknown option '%s'", log.printable(outcome.describe(name)))
    elseif not rule[2](value) then
      self:refuse("option '%s' must be %s, got %s", name, rule[1], type(value) == "number" and value or type(value))
    end
  end
  return options
end

--- Notes that something new is stored. Redis then forgets the failures before it.
function Call:note_progress()
  self.workflow.job.attempt = 1
end

--- Begins a call: takes its key for this run, and finds what is remembered under it.
---@param kind string
---@param key any
---@return jobq.WorkflowCall
function Workflow:open(kind, key)
  local call = setmetatable({ workflow = self, store = self.store, kind = kind, key = key }, Call)
  call:stop()
  if type(key) ~= "string" or #key == 0 or #key > MAX_KEY then
    local got = type(key) == "string" and #key .. " bytes" or type(key)
    call:refuse("the key must be a string of 1 to %d bytes, got %s", MAX_KEY, got)
  elseif self.used[key] then
    call:refuse('the key was used before in this run; in a loop, number the keys, as in "page " .. i')
  end
  self.used[key] = true
  call.entry = call:unless_ended(self.store:recall(key, kind))
  if call.entry and call.entry.kind ~= kind then
    call:refuse("an earlier run used this key for job:%s", protocol.KIND_NAMES[call.entry.kind])
  end
  return call
end

---@param name string as protocol.step_name writes it, or ""
function Workflow:set_step(name)
  self.step = name
  self.store:set_step(name)
end

--- Returns the outcome of the run, given what its handler did. A handler may catch a step's failure, so the run has
--- failed in that step only if it ends with the step's message, perhaps within one of a middleware.
---@param ended jobq.Outcome
---@return jobq.Outcome
function Workflow:conclude(ended)
  local failure = self.step_failure
  local message = failure and failure.outcome.message
  if self.ending or not (failure and message and ended.message and ended.message:find(message, 1, true)) then
    return self.ending or ended
  end
  self:set_step(failure.step)
  return ended.message == message and ended.traceback and failure.outcome or ended
end

return Workflow
