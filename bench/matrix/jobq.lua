-- jobq in the matrix. bench/matrix/trial.lua has the usage.
local core = require("jobq.core")
local jobq = require("jobq")

local mode, workload, gate = arg[1], require("dkjson").decode(arg[3]), arg[4]
local client = jobq.new({ url = "redis://127.0.0.1:" .. arg[2], timeout = 60, log = function() end })
local q = client:queue("bench")

local function options_of(n)
  return workload.mix and workload.mix[n % #workload.mix + 1] or workload
end

local function job_of(n)
  local given = options_of(n)
  local options = { delay = given.delay, keep = given.keep, backoff = given.fail_once and 0 }
  options.priority, options.group =
    given.priorities and 1 + n % given.priorities, given.groups and "g" .. n % given.groups
  return { workload.children and "parent" or "job", { user = n, kind = "pdf", pages = 7 }, options }
end

local function fill()
  assert(q:configure({
    rate = workload.rate and { workload.rate, 1 },
    concurrency = workload.limit,
    ordered = workload.ordered,
  }))
  local size = workload.singly and 1 or 1000
  for first = 0, workload.jobs - 1, size do
    local jobs = {}
    for n = first, math.min(first + size, workload.jobs) - 1 do
      jobs[#jobs + 1] = job_of(n)
    end
    assert(workload.singly and q:enqueue(table.unpack(jobs[1])) or q:enqueue_many(jobs))
  end
  local stats = q:stats()
  print("filled " .. stats.waiting + stats.delayed)
end

local done = 0

local function run_job(args, job)
  local given = options_of(args.user)
  if given.fail_once and job.attempt == 1 then
    error("try again")
  elseif workload.wait then
    jobq.sleep(workload.wait)
  elseif workload.compute then
    local deadline = core.now() + workload.compute
    repeat
    until core.now() >= deadline
  end
  done = done + 1
  return given.keep and { pages = args.pages }
end

local function run_parent(_, job)
  local children = {}
  for i = 1, workload.children do
    children[i] = { "child", { user = i, kind = "pdf", pages = 7 } }
  end
  assert(#job:await("children", children) == workload.children)
  done = done + 1
end

local function run_child(args)
  done = done + 1
  return args.user
end

local function work()
  local worker = client:worker({ queues = { "bench" }, concurrency = workload.concurrency })
  worker:handle("job", run_job):handle("parent", run_parent):handle("child", run_child)
  assert(q:stats())
  print("ready")
  while not os.rename(gate, gate) do
    core.sleep(0.001)
  end
  local cpu = os.clock()
  assert(worker:run({ burst = true }))
  print(("cpu %f\ndone %d %f"):format(os.clock() - cpu, done, core.now()))
end

io.stdout:setvbuf("line")
assert(({ fill = fill, work = work })[mode])()
