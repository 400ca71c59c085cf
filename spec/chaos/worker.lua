-- What a worker process of a chaos run does with its jobs.
local core = require("jobq.core")
local ledger = require("spec.chaos.ledger")

---@param worker table
---@param name string
---@param ledger_path string
return function(worker, name, ledger_path)
  local note = ledger.writer(ledger_path)
  worker:handle("job", function(args, job)
    assert(args.id == job.id, "these are another job's arguments")
    assert(args.trace == (job.meta or {}).trace, "this is another job's meta")
    note("start", job.id, name)
    if args.sleep then
      core.sleep(args.sleep)
    end
    note("end", job.id, name)
  end)
  worker:on("done", function(job)
    note("done", job.id, name)
  end)
end
