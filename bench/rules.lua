-- What a crash costs the other jobs, and how costs grow with a job's size. Usage: bench/run rules
local Lab = require("spec.support.lab")
local core = require("jobq.core")
local measure = require("bench.measure")
local work = require("spec.support.work")
local figure, median = measure.figure, measure.median

local ROUNDS, LEASE = 3, 3
local LEAST_WINDOW = 10 -- The rate beside a poison job is measured until that is dead, and for at least so long.

local APP = [[
local jobq, core = require("jobq"), require("jobq.core")
local worker = jobq.new():worker({ queues = { "q" } })
worker:handle("job", function(args) jobq.sleep(%g * (0.5 + args.n %% 100 / 100)) end)
return worker:handle("poison", function() jobq.sleep(0.05) %s end)
]]

--- Runs a case on a Redis of its own.
local function with_lab(case, ...)
  local lab = Lab.new()
  lab:use(lab:start_server({ ["slowlog-log-slower-than"] = 1000, ["slowlog-max-len"] = 100000 }))
  local results = { case(lab, ...) }
  lab:close()
  return table.unpack(results)
end

local function count_done(lab)
  return lab.q:stats().totals.done
end

--- Kills a worker with every slot in use, and starts another.
local function recovery(lab, slots)
  assert(lab.q:enqueue_many(Lab.numbered(slots)))
  local options = { concurrency = slots, lease = LEASE }
  local body = [[count = (count or 0) + 1 if count == %d then note("full", core.now()) end jobq.sleep(600)]]
  local first = lab:worker(body:format(slots), options)
  lab:await_notes("full")
  first:kill()
  local killed_at = core.now()
  measure.longest_script(lab)
  lab:worker(body:format(slots), options)
  local leases = (lab:await_notes("full", 2)[2] - killed_at) / LEASE
  return ("%.2f"):format(leases), figure(measure.longest_script(lab))
end

--- One worker of 1,000 slots under jobq work has a backlog, and then gets a poison job.
local function poison(lab, seconds, ending)
  assert(lab.q:enqueue_many(Lab.numbered(math.floor(60 * 1000 / seconds))))
  local app = Lab.write(lab:path(".lua"), APP:format(seconds, ending))
  local words = { "lua5.4", "bin/jobq", "work", app, "--url", lab.server.url, "--processes", "1" }
  local supervisor = lab:spawn(table.move({ "--concurrency", "1000" }, 1, 2, #words + 1, words))
  work.await_log(supervisor, "is ready")
  core.sleep(2)
  local before = count_done(lab)
  core.sleep(3)
  local began, done = core.now(), count_done(lab)
  local usual = (done - before) / 3
  assert(lab.q:enqueue("poison", {}, { priority = 1 }))
  lab:await_stat("dead", 1)
  local until_dead = core.now() - began
  core.sleep(math.max(LEAST_WINDOW - until_dead, 0))
  local share = (count_done(lab) - done) / (core.now() - began) / usual
  assert(lab.q:stats().dead == 1, "another job has died")
  return select(2, supervisor:output():gsub("replacing it", "")), figure(until_dead), ("%.0f%%"):format(100 * share)
end

--- Returns the time on the clock and Redis's CPU for a burst.
local function time_burst(lab, worker)
  local began, cpu = core.now(), measure.cpu(lab)
  assert(worker:run({ burst = true }))
  return { core.now() - began, measure.cpu(lab) - cpu }
end

local function awaits(lab, count)
  local worker = lab.client:worker({ queues = { "q" } }):handle("child", function() end)
  worker:handle("parent", function(_, job)
    for n = 1, count do
      job:await("await " .. n, { { "child" } })
    end
  end)
  assert(lab.q:enqueue("parent"))
  return time_burst(lab, worker)
end

local function children(lab, count)
  local worker = lab.client:worker({ queues = { "q", "small" } }):handle("job", function() end)
  worker:handle("parent", function(_, job)
    job:await("children", Lab.numbered(count, { queue = "small" }))
  end)
  assert(lab.client:queue("small"):configure({ max_waiting = 1000 }) and lab.q:enqueue("parent"))
  return time_burst(lab, worker)
end

--- One ordered group has ten batches' worth of jobs. With two names, those alternate.
local function batches(names)
  return function(lab, size)
    local worker, jobs = lab.client:worker({ queues = { "q" } }), Lab.numbered(10 * size, { group = "g" })
    for n, job in ipairs(jobs) do
      job[1] = names[n % #names + 1]
    end
    for _, name in ipairs(names) do
      worker:handle_batch(name, function() end, { size = size })
    end
    assert(lab.q:configure({ ordered = true }) and lab.q:enqueue_many(jobs))
    return time_burst(lab, worker)
  end
end

local function growth(title, case, small)
  local clock, cpu = {}, {}
  for round = 1, ROUNDS do
    local few, many = with_lab(case, small), with_lab(case, 10 * small)
    clock[round], cpu[round] = many[1] / few[1], many[2] / few[2]
  end
  local sizes = ("%s and %s"):format(figure(small), figure(10 * small))
  measure.row({ title, sizes, ("%.1f"):format(median(clock)), ("%.1f"):format(median(cpu)) })
end

io.stdout:setvbuf("line")
measure.heading({ "jobs in flight at a kill", "leases until all run again", "the longest script, ms" })
for _, slots in ipairs({ 1000, 10000 }) do
  measure.row({ figure(slots), with_lab(recovery, slots) })
end

measure.heading({ "a poison job", "beside jobs of", "crashes", "dead after, s", "the others' rate" })
for _, way in ipairs({
  { "exits", "os.exit(1)" },
  { "is killed", [[require("jobq.process").kill(core.pid(), "KILL")]] },
}) do
  for _, seconds in ipairs({ 0.2, 1 }) do
    measure.row({ way[1], seconds .. " s", with_lab(poison, seconds, way[2]) })
  end
end

measure.heading({ "ten times the", "from and to", "× the time", "× Redis's CPU" })
growth("awaits in a loop", awaits, 30)
growth("children, into `max_waiting = 1000`", children, 4000)
growth("size of an ordered group's ten batches", batches({ "job" }), 100)
growth("the same, with two handlers in turn", batches({ "even", "odd" }), 100)
