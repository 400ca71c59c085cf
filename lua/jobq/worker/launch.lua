-- Starts a worker's loops with the driver that fits: in the foreground for `run`, and in nginx's timers for `start`.
local Loop = require("jobq.worker.loop")
local check = require("jobq.util.check")
local core = require("jobq.core")
local runtime = require("jobq.runtime")
local serial_driver = require("jobq.worker.drivers.serial")

local launch = {}

---@param worker jobq.Worker
---@param options {burst?: boolean, max_jobs?: integer}
---@return jobq.Plan
local function begin(worker, options)
  if worker._running then
    check.misuse("this worker is running already")
  end
  worker._running, worker._stopped = true, false
  return { burst = options.burst, max_jobs = options.max_jobs or math.huge, ran = 0, started_at = os.time() }
end

--- A loop ends early when a queue turns out to have other partitions, and then another follows.
---@param worker jobq.Worker
---@param plan jobq.Plan
---@param new_driver function
local function work(worker, plan, new_driver)
  local ok, problem = xpcall(function()
    repeat
      local loop = Loop.new(worker, plan, new_driver)
      worker._loop = loop
      loop:start_threads()
      loop:work()
      local again = loop:is_outdated()
      worker._loop = nil
      loop:close()
    until not again or worker._stopped
  end, debug.traceback)
  if not ok then
    pcall(Loop.close, worker._loop)
    error(problem, 0)
  end
end

--- Says why a worker cannot run here, if it cannot.
---@param worker jobq.Worker
---@return string? problem
function launch.problem(worker)
  if worker._concurrency > 1 and not pcall(require, "cqueues") then
    return "option 'concurrency' above 1 needs cqueues: install that rock or Debian's lua-cqueues, or add processes"
  end
end

---@param worker jobq.Worker
---@param options {burst?: boolean, max_jobs?: integer}
function launch.run(worker, options)
  local problem = ngx and "a worker cannot run inside nginx, where it would block every request: use worker:start()"
    or launch.problem(worker)
  if problem then
    check.misuse("%s", problem)
  end
  local is_serial = worker._concurrency == 1 and not runtime.current().semaphore
  local on_cqueues = not is_serial and require("jobq.worker.drivers.cqueues")
  local plan, trap = begin(worker, options), core.trap()
  local ok, raised
  if on_cqueues then
    ok, raised = pcall(on_cqueues.run, function()
      work(worker, plan, on_cqueues.driver)
    end, worker._log)
  else
    ok, raised = pcall(work, worker, plan, serial_driver)
  end
  worker._running, worker._loop = false, nil
  trap:close()
  if not ok then
    error(raised, 0)
  elseif plan.failure then
    return nil, plan.failure.message, plan.failure.code
  end
  return plan.ran
end

---@param worker jobq.Worker
function launch.start(worker)
  if not ngx then
    check.misuse("worker:start is for nginx: elsewhere, use worker:run")
  elseif ngx.get_phase() == "init" then
    check.misuse("worker:start needs an nginx worker process: call it in init_worker_by_lua")
  end
  local started, message, code = require("jobq.worker.drivers.nginx")(worker, begin(worker, {}))
  worker._running = started
  if not started then
    return nil, message, code
  end
  return true
end

return launch
