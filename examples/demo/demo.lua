-- make demo: a private Redis, two worker processes, and CPU-heavy requests with duplicates among them.
local jobq = require("jobq")

local server = require("jobq.testing").server()
local client = jobq.new({ url = server.url })
local primes = client:queue("primes", { keep = 60 })
print("Redis is at " .. server.url)

local workers = {}
for i = 1, 2 do
  local command = ("echo $$; JOBQ_URL=%s exec %s examples/demo/worker.lua %d"):format(server.url, arg[-1], i)
  local output = assert(io.popen(command))
  workers[i] = { output = output, pid = output:read("*l") }
  print(("worker %d is process %s"):format(i, workers[i].pid))
end

print("\nRequests:")
local ids = {}
for _, millions in ipairs({ 6, 4, 6, 5, 4, 3, 6, 2, 5, 1 }) do
  local id, status = assert(primes:enqueue("count", { below = millions * 1000000 }))
  print(
    ("  primes below %d million  %s  %s"):format(millions, id, status == "queued" and status or "refused: duplicate")
  )
  ids[#ids + 1] = status == "queued" and id or nil
end

print("\nResults:")
for _, id in ipairs(ids) do
  local job = assert(primes:wait(id, 120))
  local result = job.result
  print(("  %7d primes below %d, in %.2f s of CPU on %s"):format(result.count, job.args.below, result.cpu, result.by))
end

local totals = assert(primes:stats()).totals
print(("\n%d queued, %d refused as duplicates, %d done"):format(totals.queued, totals.duplicates, totals.done))

for _, worker in ipairs(workers) do
  os.execute("kill " .. worker.pid)
  worker.output:close()
end
server:stop()
