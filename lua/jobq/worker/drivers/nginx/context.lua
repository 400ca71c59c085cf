-- Runs users' code in an nginx timer of its own, with its own ngx.ctx, light threads and sockets, and can end all that.
--
-- ngx.exit ends a timer whole, except for one fault of nginx's: it leaves the wait of a coroutine in place, unless that
-- is on a socket, and crashes when the wait is over. So in such a coroutine a sleep or a wait for a semaphore is left
-- to a light thread, which nginx does clean up.
-- luacheck: globals ngx
local Semaphore = require("ngx.semaphore")
local core = require("jobq.core")

local START_WITHIN = 0.05 -- Past its limit of running timers, nginx accepts a timer and never calls it.
local LONGEST_WAIT = 3600
local MAX_DEPTH = 100

local own_sleep, own_wait = ngx.sleep, Semaphore.wait

--- ngx.ctx has a context under this key.
local KEY = {}

---@class jobq.NginxContext
---@field asked_at number
---@field ending table a semaphore, on which a light thread waits for as long as the code runs
---@field thread? thread once it has started
---@field is_over? boolean its code has returned, or is not to run any further
local Context = {}
Context.__index = Context

---@param ok boolean
local function pass_on(ok, ...)
  if not ok then
    error((...), 0)
  end
  return ...
end

--- Makes a function that waits safe to end in any coroutine of a context. Elsewhere it stays as it is.
---@param wait function
---@return function
local function make_endable(wait)
  local function protected(...)
    return pcall(wait, ...)
  end
  return function(...)
    local context = ngx.get_phase() == "timer" and ngx.ctx[KEY]
    if context and context.thread ~= coroutine.running() then
      return pass_on(select(2, ngx.thread.wait(ngx.thread.spawn(protected, ...))))
    end
    return wait(...)
  end
end

ngx.sleep = make_endable(ngx.sleep)
Semaphore.wait = make_endable(Semaphore.wait)

--- Returns the coroutine that another is resuming, if one of its variables has that.
---@param thread thread
---@param seen table<thread, true>
---@return thread?
local function find_resumed(thread, seen)
  local function is_resumed(value)
    local status = type(value) == "thread" and not seen[value] and coroutine.status(value)
    return status == "running" or status == "normal"
  end
  for level = 0, MAX_DEPTH do
    local frame = debug.getinfo(thread, level, "fu")
    for i = 1, frame and 255 or 0 do
      local name, value = debug.getlocal(thread, level, i)
      local _, upvalue = debug.getupvalue(frame.func, i)
      if is_resumed(value) or is_resumed(upvalue) then
        return is_resumed(value) and value or upvalue
      elseif not name and i > frame.nups then
        break
      end
    end
  end
end

--- A module that was loaded earlier may have kept nginx's own sleep. Tells whether a coroutine is in that.
---@param thread thread?
---@return boolean
local function has_unsafe_wait(thread)
  local seen = { [coroutine.running()] = true }
  while thread and coroutine.status(thread) == "normal" do
    seen[thread] = true
    thread = find_resumed(thread, seen)
    local frame = thread and debug.getinfo(thread, 0, "f")
    if frame and frame.func == own_sleep then
      return true
    end
  end
  return false
end

--- The light thread that ends the timer when it is told to.
---@param self jobq.NginxContext
local function await_end(self)
  repeat
  until own_wait(self.ending, LONGEST_WAIT)
  while has_unsafe_wait(self.thread) do
    own_sleep(0.001)
  end
  return ngx.exit(ngx.OK)
end

---@param self jobq.NginxContext
---@param body fun(context: jobq.NginxContext)
local function run(_, self, body)
  if self.is_over then
    return
  end
  self.thread = coroutine.running()
  ngx.ctx[KEY] = self
  local ender = ngx.thread.spawn(await_end, self)
  body(self)
  if self.is_over then -- It has been ended, and got here first.
    return ngx.thread.wait(ender)
  end
  self.is_over = true
  ngx.thread.kill(ender)
end

--- Asks for a timer in which to call a function. Light threads that this leaves behind run to their end.
---@param body fun(context: jobq.NginxContext)
---@return jobq.NginxContext
function Context.start(body)
  local self = setmetatable({ asked_at = core.now(), ending = Semaphore.new() }, Context)
  ngx.timer.at(0, run, self, body)
  return self
end

--- Ends the code, at whichever wait it is.
function Context:finish()
  self.is_over = true
  self.ending:post(1)
end

---@return boolean whether nginx has not called the timer in time
function Context:is_dropped()
  return not self.thread and core.now() - self.asked_at > START_WITHIN
end

---@return boolean whether the code has ended its own timer, as with ngx.exit
function Context:has_exited()
  return self.thread ~= nil and not self.is_over and self.ending:count() >= 0
end

return Context
