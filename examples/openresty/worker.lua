-- The computing side: a plain Lua 5.4 process. Start as many as there are cores to spare.
local jobq = require("jobq")

local worker = jobq.new():worker({ queues = { "reports" } })

worker:use(function(job, run)
  local trace = job.meta and job.meta.trace or "none"
  io.stderr:write(("trace=%s job=%s attempt=%d/%d\n"):format(trace, job.id, job.attempt, job.attempts))
  return run()
end)

worker:handle("primes", function(args, job)
  local composite, count, largest = {}, 0, nil
  for n = 1, args.limit do
    composite[n] = n == 1
  end
  for n = 2, args.limit do
    if not composite[n] then
      count, largest = count + 1, n
      for multiple = n * n, args.limit, n do
        composite[multiple] = true
      end
    end
    if n % 1000000 == 0 then
      job:progress(n / args.limit)
    end
  end
  return { count = count, largest = largest }
end)

assert(worker:run())
