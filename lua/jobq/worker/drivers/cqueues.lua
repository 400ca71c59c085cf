-- Runs a worker's loop on cqueues: in the caller's controller if it is in one, and else in one of its own.
local concurrent = require("jobq.worker.drivers.concurrent")
local cqueues = require("cqueues")
local new_host = require("jobq.worker.drivers.cqueues_host")
local runtime = require("jobq.runtime.cqueues")

local on_cqueues = {}

---@param parts jobq.DriverParts
---@return jobq.Driver
function on_cqueues.driver(parts)
  local driver = concurrent(parts, runtime, new_host)
  runtime.spawn(driver.watch, driver)
  return driver
end

--- Calls a function where it may yield to cqueues.
---@param work function
---@param log jobq.Log
function on_cqueues.run(work, log)
  if runtime.can_yield() then
    return work()
  end
  local controller = cqueues.new()
  local ended = false
  local ok, problem
  controller:wrap(function()
    ok, problem = pcall(work)
    ended = true
  end)
  -- Handlers may leave coroutines of their own behind, which must neither end the run nor keep it from ending.
  while not ended do
    local stepped, failure = controller:step()
    if not stepped then
      log("error", "a coroutine in the worker's cqueues controller failed: %s", tostring(failure))
    end
  end
  controller:close()
  if not ok then
    error(problem, 0)
  end
end

return on_cqueues
