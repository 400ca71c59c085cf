-- Starts a worker's loops with the driver that fits: in the foreground for `run`, and in nginx's timers for `start`.
local Loop = require("jobq.worker.loop")
local core = require("jobq.core")
local runtime = require("jobq.runtime")
local serial_driver = require("jobq.worker.drivers.serial")

local launch = {}

local OWN_DESCRIPTORS = 32
local FEW_DESCRIPTORS =
  "%d handlers at once cannot each have a socket, since the limit of open files is %d: see ulimit -n"

--- A loop ends early when a queue turns out to have other partitions, and then another follows.
---@param worker jobq.Worker
---@param plan jobq.Plan
---@param new_driver function
local function work(worker, plan, new_driver)
  local ok, problem = xpcall(function()
    repeat
      local loop = Loop.new(worker, plan, new_driver)
      plan:set_loop(loop)
      loop:start_threads()
      loop:work()
      local again = loop:is_outdated()
      plan:set_loop(nil)
      loop:close()
    until not again or plan.stopped
  end, debug.traceback)
  if not ok then
    pcall(Loop.close, plan.loop)
    error(problem, 0)
  end
end

--- Says why `run` is impossible here, if it is.
---@param worker jobq.Worker
---@return string? problem
function launch.problem(worker)
  if ngx then
    return "a worker cannot run inside nginx, where it would block every request: use worker:start()"
  elseif worker._concurrency > 1 and not pcall(require, "cqueues") then
    return "option 'concurrency' above 1 needs cqueues: install that rock or Debian's lua-cqueues, or add processes"
  end
end

---@param worker jobq.Worker
---@param plan jobq.Plan
---@return integer? ran
---@return string? message
---@return string? code
function launch.run(worker, plan)
  local limit = core.descriptor_limit()
  if plan.slots > 1 and plan.slots + OWN_DESCRIPTORS > limit then
    worker._log("warn", FEW_DESCRIPTORS, plan.slots, limit)
  end
  local trap = core.trap()
  local ok, raised = pcall(function()
    if worker._concurrency == 1 and not runtime.current().semaphore then
      work(worker, plan, serial_driver)
      return
    end
    local on_cqueues = require("jobq.worker.drivers.cqueues") -- cqueues is optional.
    on_cqueues.run(function()
      work(worker, plan, on_cqueues.driver)
    end, worker._log)
  end)
  plan:finish()
  trap:close()
  if not ok then
    error(raised, 0)
  elseif plan.failure then
    return nil, plan.failure.message, plan.failure.code
  end
  return plan.ran
end

---@param worker jobq.Worker
---@param plan jobq.Plan
---@return true? started
---@return string? message
---@return string? code
function launch.start(worker, plan)
  local in_background = require("jobq.worker.drivers.nginx") -- It loads only in nginx.
  local started, message, code = in_background(worker, plan)
  if not started then
    plan:finish()
    return nil, message, code
  end
  return true
end

return launch
