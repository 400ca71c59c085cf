-- One worker process of jobq work: loads the app, tells the supervisor that it is ready, and runs.
local Worker = require("jobq.worker").class
local exit = require("jobq.cli.exit")
local jobq = require("jobq")
local outcome = require("jobq.worker.outcome")
local supervised = require("jobq.worker.supervised")

local child = {}

local MAX_PROBLEM = 8192 -- bytes; a message has to fit in a datagram

--- Makes the command's options the defaults of jobq.new. A client that names a server of its own gets only the log.
---@param options table
---@param log function
local function supply_defaults(options, log)
  local new = jobq.new
  rawset(jobq, "new", function(given)
    if given ~= nil and type(given) ~= "table" then
      return new(given)
    end
    given = given or {}
    local elsewhere = given.cluster or given.sentinel or given.url and given.url ~= os.getenv("JOBQ_URL")
    local merged = { log = log }
    for _, source in ipairs({ elsewhere and {} or options, given }) do
      for name, value in pairs(source) do
        merged[name] = value
      end
    end
    if elsewhere and next(options) then
      log("warn", "a client of the app names its own server, so the connection flags do not apply to it")
    end
    return new(merged)
  end)
end

---@param path string
---@return any worker
---@return string? problem
local function load_app(path)
  local chunk, problem = loadfile(path)
  if not chunk then
    return nil, problem
  end
  local directory = path:match("^(.*)/") or "."
  package.path = ("%s/?.lua;%s/?/init.lua;%s"):format(directory, directory, package.path)
  local run = rawget(Worker, "run")
  rawset(Worker, "run", function()
    error("return the worker instead of running it: jobq work does that", 2)
  end)
  local ok, worker = pcall(chunk)
  rawset(Worker, "run", run)
  if not ok then
    return nil, outcome.describe(worker)
  elseif getmetatable(worker) ~= Worker then
    return nil, ("%s must end with 'return worker', but it returned %s"):format(path, type(worker))
  end
  return worker
end

---@param worker any
---@param plan {supervisor: integer, concurrency?: integer}
---@param tell fun(message: table)
---@return string? problem
local function run_worker(worker, plan, tell)
  supervised.set_concurrency(worker, plan.concurrency)
  tell({ kind = "loaded" })
  local refusal, outage = supervised.refusal(worker)
  if refusal then
    return refusal
  end
  supervised.attach(worker, plan.supervisor, function(lease)
    tell({ kind = "leasing", lease = lease })
  end, function(reaches)
    tell({ kind = "reach", reaches = reaches })
  end)
  tell({ kind = "ready", time_to_stop = supervised.time_to_stop(worker), outage = outage })
  local ok, ran, message = pcall(worker.run, worker)
  if not ok then
    return outcome.describe(ran)
  end
  tell({ kind = "finished" })
  return message
end

---@param path string
---@param plan {options: table, supervisor: integer, concurrency?: integer} the options are for jobq.new
---@param tell fun(message: table) sends to the supervisor
---@param log fun(level: string, message: string)
---@return integer status
function child.run(path, plan, tell, log)
  io.stdout:setvbuf("line") -- What a handler prints must survive a kill.
  supply_defaults(plan.options, log)
  local worker, problem = load_app(path)
  problem = problem or run_worker(worker, plan, tell)
  if problem then
    log("error", problem)
    tell({ kind = "failed", problem = problem:sub(1, MAX_PROBLEM) })
  end
  return problem and exit.FAILURE or exit.OK
end

return child
