-- A worker process, which runs until SIGTERM.
local core = require("jobq.core")
local jobq = require("jobq")
local ledger = require("spec.chaos.ledger")

local plan = dofile(arg[1])
local note = ledger.writer(plan.ledger)
local client = jobq.new(plan.options) --[[@as table]]
local worker = client:worker({ queues = { "q" }, lease = plan.lease })

worker:handle("job", function(args, job)
  assert(args.id == job.id, "these are another job's arguments")
  note("start", job.id, plan.name)
  if args.sleep then
    core.sleep(args.sleep)
  end
  note("end", job.id, plan.name)
end)
worker:on("done", function(job)
  note("done", job.id, plan.name)
end)
assert(worker:run())
