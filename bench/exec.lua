-- What job:exec costs beside a bare posix_spawn, and how many cores it keeps busy. Usage: bench/run exec
local Lab = require("spec.support.lab")
local core = require("jobq.core")
local measure = require("bench.measure")
local figure, median = measure.figure, measure.median

local STARTS, ROUNDS, PROGRAMS = 300, 7, 8
local SPIN = { "lua5.4", "-e", "for _ = 1, 1e8 do end" }

local lab = Lab.new()
lab:use(lab:start_server())
local bare = lab:path()
assert(select(2, lab:shell(("cc -O2 -o %s bench/peers/spawn.c"):format(bare))) == 0)

---@return number seconds
local function run_jobs(count, slots, handler)
  assert(lab.q:enqueue_many(Lab.numbered(count, { dedup = false })))
  local worker, began = lab.client:worker({ queues = { "q" }, concurrency = slots }), core.now()
  assert(worker:handle("job", handler):run({ burst = true }) == count)
  return core.now() - began
end

local function compare_starts(title, slots)
  local own, theirs, ratios = {}, {}, {}
  for round = 1, ROUNDS do
    theirs[round] = tonumber((lab:shell(bare .. " " .. STARTS)))
    run_jobs(1, slots, function(_, job)
      local began = core.now()
      for _ = 1, STARTS do
        assert(job:exec({ "/bin/true" }))
      end
      own[round] = (core.now() - began) / STARTS * 1e6
    end)
    ratios[round] = own[round] / theirs[round]
  end
  measure.row({ title, figure(median(theirs)), figure(median(own)), ("%.2f"):format(median(ratios)) })
end

local function spin(_, job)
  assert(job:exec(SPIN))
end

measure.heading({ "µs to run `true`", "`posix_spawn`", "`job:exec`", "ratio" })
compare_starts("one job at a time", 1)
compare_starts("under cqueues", PROGRAMS)
local heap = {}
for i = 1, 1024 do
  heap[i] = ("%8d"):format(i):rep(128 * 1024)
end
compare_starts(("with a heap of %d MiB"):format(#heap), 1)
local speedup = run_jobs(PROGRAMS, 1, spin) / run_jobs(PROGRAMS, PROGRAMS, spin)
print(("\nEight programs that compute take 1 ÷ %.2f of the time with eight slots."):format(speedup))
lab:close()
