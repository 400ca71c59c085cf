-- Runs users' code in an nginx timer of its own, with its own ngx.ctx, light threads and sockets, and can end all that.
local Semaphore = require("ngx.semaphore")
local core = require("jobq.core")
local coroutines = require("jobq.worker.drivers.nginx.coroutines")
local native = require("jobq.runtime.native")

local START_WITHIN = 0.05 -- Past its limit of running timers, nginx accepts a timer and never calls it.
local LONGEST_WAIT, SHORTEST_WAIT = 3600, 0.002

---@class jobq.NginxContext
---@field asked_at number
---@field ending table a semaphore, on which a light thread waits for as long as the code runs
---@field thread? thread once it has started
---@field brood? jobq.Brood its coroutines
---@field is_over? boolean its code has returned, or is not to run any further
local Context = {}
Context.__index = Context

--- The light thread that ends the timer when it is told to.
---@param self jobq.NginxContext
local function await_end(self)
  repeat
  until coroutines.own_wait(self.ending, LONGEST_WAIT)
  while not coroutines.halt(self.brood) do
    coroutines.own_wait(self.ending, SHORTEST_WAIT)
  end
  coroutines.forget(self.brood)
  return ngx.exit(ngx.OK)
end

---@param self jobq.NginxContext
---@param body fun(context: jobq.NginxContext)
local function run(_, self, body)
  if self.is_over then
    return
  end
  self.thread = coroutine.running()
  self.brood = coroutines.watch(function()
    return self.ending:count() < 0
  end)
  local ender = ngx.thread.spawn(await_end, self)
  body(self)
  if self.is_over then -- It has been ended, and got here first.
    return ngx.thread.wait(ender)
  end
  self.is_over = true
  coroutines.forget(self.brood)
  ngx.thread.kill(ender)
end

--- Asks for a timer in which to call a function. Light threads that this leaves behind run to their end.
---@param body fun(context: jobq.NginxContext)
---@return jobq.NginxContext
function Context.start(body)
  local self = setmetatable({ asked_at = core.now(), ending = Semaphore.new() }, Context)
  native.timer_at(0, run, self, body)
  return self
end

--- Ends the code, at whichever wait it is.
function Context:finish()
  if self:has_exited() then
    coroutines.forget(self.brood)
  end
  self.is_over = true
  self.ending:post(1)
end

---@return boolean whether nginx has not called the timer in time
function Context:is_dropped()
  return not self.thread and core.now() - self.asked_at > START_WITHIN
end

---@return boolean whether the code has ended its own timer, as with ngx.exit
function Context:has_exited()
  return self.thread ~= nil and not self.is_over and (self.brood.wants_exit or self.ending:count() >= 0)
end

return Context
