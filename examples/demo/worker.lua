-- The demo's worker. It finds Redis in $JOBQ_URL, and stops on SIGTERM.
local jobq = require("jobq")

local function count_primes(below)
  local composite, count = {}, 0
  for n = 1, below - 1 do
    composite[n] = false
  end
  for n = 2, below - 1 do
    if not composite[n] then
      count = count + 1
      for multiple = n * n, below - 1, n do
        composite[multiple] = true
      end
    end
  end
  return count
end

local worker = jobq.new():worker({ queues = { "primes" } })

worker:handle("count", function(args)
  local started = os.clock()
  local count = count_primes(args.below)
  return { count = count, cpu = os.clock() - started, by = "worker " .. arg[1] }
end)

worker:run()
