-- The handlers of a case. A job's side effect is its run's getting to the end.
local checks = require("spec.pairs.checks")
local jobq = require("jobq")
local sagas = require("spec.pairs.sagas")
local stories = require("spec.pairs.stories")

local handlers = {}

local function begin(world, job)
  world:say("run %s %s", world:short(job.id), job.args.value or job.name)
  table.insert(world.runs, { id = job.id, value = job.args.value, name = job.name, event = world:next_event() })
  table.insert(world.seen, { world.client:queue(job.queue), job.id })
  if job.name ~= "tick" and job.name ~= "undo" then
    sagas.check_start(world, job)
    stories.check_start(world, job)
    world:copy_of(job).awaited, world:copy_of(job).replay_calls = 0, 0
    checks.start(world, job)
  end
end

--- Returns the row of the trouble that this run is to have.
local function take_trouble(world, job)
  local row = world.troubles[job.args.value]
  if row and (row.always or not world.had_trouble[job.id]) then
    world.had_trouble[job.id] = true
    return row
  end
end

--- Returns an outcome other than success, if the job has one.
local function work(world, job)
  local row = take_trouble(world, job)
  if row then
    world:say("%s", row.name)
    return row.trouble("as planned", world, job)
  end
end

local function run_alone(world, job)
  jobq.sleep(world.worker.concurrency and 0.001 or 0)
  local outcome = work(world, job)
  if not outcome then
    checks.effect(world, job)
  end
  return outcome
end

--- A failure ends its job if it is fatal, or the last.
local function has_ended(job, outcome)
  return outcome.kind == "fatal" or (outcome.kind or "failed") == "failed" and job.attempt >= job.attempts
end

--- The jobs behind one that will run again go back whatever their outcome is, so the handler leaves them alone.
local function run_batch(world, jobs)
  local succeeded, halted = {}, {}
  for _, job in ipairs(jobs) do
    if not halted[job.group] then
      begin(world, job)
      local returned, outcome = pcall(work, world, job)
      assert(returned or not world.worker.raises, outcome)
      if not returned then
        job:resolve(nil, outcome)
        outcome = {}
      elseif outcome then
        job:resolve(outcome)
      else
        table.insert(succeeded, job)
      end
      if outcome and job.group and world:is_ordered(job.queue) and not has_ended(job, outcome) then
        halted[job.group] = true
      end
    end
  end
  for _, job in ipairs(succeeded) do
    checks.effect(world, job)
  end
end

local function run_flow(world, job)
  for _, row in ipairs(world.rows) do
    if row.shape then
      row.shape(world, job)
    end
  end
  if world:copy_of(job).awaited == 0 and not (world.troubles[job.args.value] or {}).troubled_options then
    return run_alone(world, job)
  end
  checks.effect(world, job)
end

local function run_middle(world, job)
  world:await(job, { world:child(job, "a", {}), world:child(job, "b", {}) })
  checks.effect(world, job)
end

local function run_tick() end

function handlers.add(world, worker)
  local runs = { job = run_alone, flow = run_flow, middle = run_middle, tick = run_tick, undo = sagas.run_undo }
  for name, run in pairs(runs) do
    worker:handle(name, function(_, job)
      begin(world, job)
      return run(world, job)
    end)
  end
  if world.worker.batch then
    worker:handle_batch("job", function(jobs)
      run_batch(world, jobs)
    end, { size = 4 })
  end
  return worker
end

return handlers
