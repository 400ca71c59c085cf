-- A queue of parents. Each takes a step, sleeps, and awaits children in its own queue and in "mixed". Its own words in
-- the ledger are
--
--   step ID WORKER        the function of a job's step was called
--   stored ID VALUE       job:step returned; each call of the function gives another value
--   child PARENT/N ID     the Nth child of a parent began, under this id
--   resumed ID COUNT      job:await returned the results of so many children
local excuses = require("spec.chaos.checks.excuses")

local workflows = { queue = "parents", share = 0.01, settings = {} }

local MANY, MANY_ONE_IN = 1500, 500 -- So many children go out in several slices.

function workflows.new_job(feed, args, options)
  local random = feed.random
  args.children = random:pick(MANY_ONE_IN) == 1 and MANY or random:pick(6)
  options.group = random:pick(4) == 1 and "tenant" .. random:pick(5) or nil
  return "parent"
end

local function children_of(job, count)
  local children = {}
  for n = 1, count do
    local options = { queue = n % 2 == 0 and "mixed" or nil, attempts = 1000, backoff = 0.01 }
    children[n] = { "child", { place = job.id .. "/" .. n }, options }
  end
  return children
end

---@param context chaos.WorkerContext
function workflows.handle(worker, context)
  local calls = 0

  local function parent(args, job)
    local value = job:step("first", function()
      calls = calls + 1
      context.note("step", job.id, context.name)
      return context.name .. ":" .. context.random:pick(1000000) .. ":" .. calls
    end)
    context.note("stored", job.id, value)
    job:sleep("nap", 0.01)
    local results = job:await("children", children_of(job, args.children))
    context.note("resumed", job.id, #results)
    for n = 1, args.children do
      if results[n] ~= args.id .. "/" .. n then
        return context.note("violation", "misresumed", ("job %s has a wrong result at %d"):format(job.id, n))
      end
    end
  end

  worker:handle("parent", function(args, job)
    context.note("start", job.id, context.name)
    local returned, raised = pcall(parent, args, job)
    context.note(returned and "end" or "again", job.id, context.name)
    if not returned then
      error(raised, 0)
    end
  end)

  worker:handle("child", function(args, job)
    context.note("spawned", job.id, job.queue)
    context.note("child", args.place, job.id)
    context.note("start", job.id, context.name)
    if context.random:pick(20) == 1 and job.attempt == 1 then
      context.note("again", job.id, context.name)
      return nil, "as planned"
    end
    context.note("end", job.id, context.name)
    return args.place
  end)
end

--- A parent dies if a failover takes one of its children.
function workflows.tend(queue)
  assert(queue:retry_dead())
end

--- Returns the earliest event of each subject.
local function earliest(events)
  local first = {}
  for _, event in ipairs(events or {}) do
    local known = first[event.subject]
    first[event.subject] = known and known.at <= event.at and known or event
  end
  return first
end

--- A worker that has lost its lease may call a step's function, but cannot store its value.
---@param history chaos.History
---@param verdict chaos.Verdict
local function check_steps(history, verdict)
  local stored = earliest(history.other.stored)
  local function is_rolled_back(first, event)
    return excuses.between(history, excuses.ROLLBACK, first.at, event.at)
  end
  for _, event in ipairs(history.other.step or {}) do
    local first = stored[event.subject]
    if first and event.at > first.at and not is_rolled_back(first, event) then
      local lost_lease = excuses.between(history, excuses.STOP, event.at, event.at, event.rest)
        or excuses.between(history, excuses.OUTAGE, event.at, event.at)
      if not lost_lease then
        verdict:violate("restepped", "the stored step of job %s ran again on %s", event.subject, event.rest)
      end
    end
  end
  for _, event in ipairs(history.other.stored or {}) do
    local first = stored[event.subject]
    if event.rest ~= first.rest and not is_rolled_back(first, event) then
      verdict:violate("restepped", "the step of job %s gave %s, and then %s", event.subject, first.rest, event.rest)
    end
  end
end

---@param history chaos.History
---@param verdict chaos.Verdict
local function check_children(history, verdict)
  local began, stored = earliest(history.other.child), earliest(history.other.stored)
  for _, event in ipairs(history.other.child or {}) do
    local since = (stored[event.subject:match("^(.*)/")] or event).at
    if event.rest ~= began[event.subject].rest and not excuses.between(history, excuses.ROLLBACK, since, event.at) then
      verdict:violate("respawned", "child %s was enqueued twice", event.subject)
    end
  end
  for id, event in pairs(earliest(history.other.resumed)) do
    verdict:count("resumed")
    for n = 1, tonumber(event.rest) do
      local child = began[id .. "/" .. n]
      if not child or child.at > event.at then
        verdict:violate("misresumed", "job %s resumed before its child %d had run", id, n)
      end
    end
  end
end

--- checks/repeats.lua holds each parent to one run that gets to its end.
function workflows.check(history, verdict)
  check_steps(history, verdict)
  check_children(history, verdict)
end

--- Guarantee 10: a parent starts afresh under its id, and the second time expects the results of another.
---@param crew chaos.Crew
function workflows.plant(crew)
  local queue = crew.client:queue(workflows.queue)
  for _, expected in ipairs({ "twice", "another" }) do
    assert(queue:enqueue("parent", { id = expected, children = 2 }, { id = "twice", dedup = 0 }))
    assert(crew:await(60, function()
      return not queue:get("twice")
    end))
  end
  crew.note("accepted", "twice", workflows.queue)
end

return workflows
