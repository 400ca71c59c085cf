-- What a sample of a queue's history costs Redis, beside what a job does. Usage: bench/run history
-- A sample is so cheap that CPU time would drown it in noise, so this counts instructions.
local Lab = require("spec.support.lab")
local callgrind = require("bench.callgrind")
local measure = require("bench.measure")
local figure = measure.figure

local UPKEEPS, JOBS, SAMPLE_INTERVAL = 50, 2000, 10

local lab = Lab.new()

--- Redis's instructions for a worker that finds the upkeep due, with the last sample so many seconds old.
local function upkeep_cost(sampled_ago)
  local worker, before = lab.client:worker({ queues = { "sampled" } }), callgrind.count(lab)
  for _ = 1, UPKEEPS do
    local sampled = ("%d 0 0 0"):format(math.floor(lab:now()) - sampled_ago)
    lab:redis("HSET", "jobq:{sampled}:meta", "due", 0, "sampled", sampled)
    worker:run({ burst = true })
  end
  return (callgrind.count(lab) - before) / UPKEEPS
end

local function job_cost()
  local before = callgrind.count(lab)
  assert(lab.q:enqueue_many(Lab.numbered(JOBS)))
  local worker = lab.client:worker({ queues = { "q" } }):handle("job", function() end)
  assert(worker:run({ burst = true }) == JOBS)
  return (callgrind.count(lab) - before) / JOBS
end

local function run()
  callgrind.start_server(lab)
  assert(lab.client:queue("sampled"):configure({ max_dead = 1 }))
  upkeep_cost(SAMPLE_INTERVAL) -- This loads the scripts.
  local sample, job = upkeep_cost(SAMPLE_INTERVAL) - upkeep_cost(0), job_cost()
  measure.heading({ "Redis's instructions for a sample of history", "for a job", "share at 1,000 jobs/s" })
  measure.row({ figure(sample), figure(job), ("%.2f%%"):format(100 * sample / (job * 1000 * SAMPLE_INTERVAL)) })
end

local ok, problem = xpcall(run, debug.traceback)
lab:close()
assert(ok, problem)
