-- One worker process of jobq work: loads the app, tells the supervisor that it is ready, and runs.
local Worker = require("jobq.worker").class
local process = require("jobq.process")
local exit = require("jobq.cli.exit")
local jobq = require("jobq")
local outcome = require("jobq.worker.outcome")
local supervised = require("jobq.worker.supervised")

local child = {}

local MAX_GRACE = 2 ^ 30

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

---@param path string
---@param options table for jobq.new
---@param supervisor integer
---@param log fun(level: string, message: string)
---@return integer status
function child.run(path, options, supervisor, log)
  io.stdout:setvbuf("line") -- what a handler prints must survive a kill
  supply_defaults(options, log)
  local worker, problem = load_app(path)
  problem = problem or supervised.refusal(worker)
  if not problem then
    supervised.attach(worker, supervisor)
    process.notify(supervisor, math.ceil(math.min(supervised.time_to_stop(worker), MAX_GRACE)))
    local ok, ran, message = pcall(worker.run, worker)
    problem = not ok and outcome.describe(ran) or message
  end
  if problem then
    log("error", problem)
  end
  return problem and exit.FAILURE or exit.OK
end

return child
