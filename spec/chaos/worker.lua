-- The handlers of a worker, which write each run's start and end, and its accepted trim, to a ledger.
local Random = require("spec.support.random")
local core = require("jobq.core")
local jobq = require("jobq")
local ledger = require("spec.chaos.ledger")
local poison = require("spec.chaos.poison")
local workloads = require("spec.chaos.workloads")

local PAUSE = 0.02
local MAX_FAILURES = 4 -- The backoff doubles with each.
local BATCH = { size = 20, wait = 0.01 }

-- stylua: ignore
local TROUBLE = {
  fail = function() return nil, "as planned" end,
  fatal = function() return jobq.fatal("as planned") end,
  retry = function() return jobq.retry("as planned", PAUSE) end,
  later = function() return jobq.later(PAUSE) end,
  throttle = function() return jobq.throttle(PAUSE) end,
}

---@class chaos.WorkerContext
---@field name string
---@field kind "serial"|"concurrent"|"batch"|"nginx"
---@field ledger string
---@field lease number
---@field note fun(...: string|number)
---@field random table

--- Does what a job's arguments ask for. Returns the trouble that this run is to end with, as half of them do.
---@param context chaos.WorkerContext
---@return function?
local function work(context, args, job)
  if args.id ~= job.id or args.trace ~= (job.meta or {}).trace then
    context.note("violation", "misreported", "job " .. job.id .. " got the arguments or meta of another")
  end
  if args.log then
    job:log("attempt " .. job.attempt)
  end
  if args.progress then
    job:progress(0.5)
  end
  if args.sleep then
    jobq.sleep(args.sleep)
  end
  if args.block then -- In nginx, a handler may block for one lease at most.
    (context.kind == "nginx" and jobq.sleep or core.sleep)(1.6 * context.lease)
  end
  return args.trouble and job.attempt <= MAX_FAILURES and context.random:pick(2) == 1 and TROUBLE[args.trouble] or nil
end

---@param context chaos.WorkerContext
---@return function? trouble
local function run(context, args, job)
  context.note("start", job.id, context.name)
  local trouble = work(context, args, job)
  context.note(trouble and "again" or "end", job.id, context.name)
  return trouble
end

--- The jobs behind a failed one go back whatever their outcome is, so a handler that minds the order leaves them alone.
---@param context chaos.WorkerContext
local function run_in_order(context, jobs)
  local halted = {}
  for _, job in ipairs(jobs) do
    local trouble = not halted[job.group] and run(context, job.args, job)
    if trouble then
      halted[job.group] = true
      job:resolve(trouble())
    end
  end
end

--- Limits count every job of a batch, from its start to its end.
---@param context chaos.WorkerContext
local function run_together(context, jobs)
  local troubles = {}
  for _, job in ipairs(jobs) do
    context.note("start", job.id, context.name)
  end
  for i, job in ipairs(jobs) do
    troubles[i] = work(context, job.args, job)
  end
  for i, job in ipairs(jobs) do
    context.note(troubles[i] and "again" or "end", job.id, context.name)
    if troubles[i] then
      job:resolve(troubles[i]())
    end
  end
end

---@param worker table
---@param context chaos.WorkerContext without `note` and `random`
return function(worker, context)
  context.note, context.random = ledger.writer(context.ledger), Random.new(core.pid())
  local ordered = {}
  for _, workload in ipairs(workloads) do
    ordered[workload.queue] = workload.settings.ordered
    if workload.handle then
      workload.handle(worker, context)
    end
  end
  poison.handle(worker, context)
  if context.kind == "batch" then
    worker:handle_batch("job", function(jobs)
      (ordered[jobs[1].queue] and run_in_order or run_together)(context, jobs)
    end, BATCH)
  else
    worker:handle("job", function(args, job)
      local trouble = run(context, args, job)
      if trouble then
        return trouble()
      end
      return args.id
    end)
  end
  worker:on("done", function(job)
    context.note("done", job.id, context.name)
  end)
end
