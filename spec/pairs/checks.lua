-- Holds what happens in a case against the rules of docs/guarantees.md. It uses only the public API.
local leftovers = require("spec.chaos.leftovers")
local loader = require("spec.support.loader")

local checks = {}

--- The rule that each kind of violation breaks.
-- stylua: ignore
checks.RULES = {
  swallowed = "A", mistimed = "A", reordered = "A", repeated = "A", rekeyed = "A",
  refused = "B",
  orphaned = "C", misundone = "C",
  blamed = "D", rerun = "D",
  stuck = "E", unexplained = "E", woken = "E", misheard = "E",
  exhausted = "F",
  dropped = "G", mistagged = "G", untold = "G",
  unbounded = "H", leaked = "H",
}

local LIVE = { waiting = true, delayed = true, blocked = true, running = true }
local HOLDS = { paused = true, throttled = true, rate = true, ordered = true, followup = true }
local DEFAULT_DEDUP = 10
local MAX_REPLAY_CALLS = 5

local function was_touched(world, id, method)
  return (world.touched[id] or {})[method]
end

--- Returns the last request before an event that gave an id's copy its options.
local function origin_of(world, id, event)
  local found
  for _, request in ipairs(world.requests) do
    if request.id == id and request.event <= event and request.status ~= "duplicate" then
      found = request
    end
  end
  return found
end

local function has_run(world, id, from, to, value)
  for _, run in ipairs(world.runs) do
    if run.id == id and run.event > from and run.event < to and (not value or (run.value or value) == value) then
      return true
    end
  end
  return false
end

--- Returns the latest time by which the copy of a request can be fetched.
local function last_chance(world, origin, event)
  local expires = not has_run(world, origin.id, origin.event, event) and origin.options.expires
  local deadline = not world.was_retried and origin.options.deadline
  return origin.after + math.min(expires or math.huge, deadline or math.huge)
end

local function asked_start(request)
  local options = request.options
  return options.at or options.delay and request.after + options.delay
end

local function check_duplicate(world, request, record)
  local origin = origin_of(world, request.id, request.event)
  if not (origin and record and (record.state == "waiting" or record.state == "delayed")) or record.steps then
    return
  elseif last_chance(world, origin, request.event) <= math.max(request.before, record.run_at) then
    world:violate("swallowed", "a copy that can no longer run has swallowed a request")
  end
  local is_on_time = record.run_at <= math.max(asked_start(request) or 0, request.after) + 0.01
  if not (is_on_time or request.options.id or has_run(world, request.id, origin.event, request.event)) then
    if (record.reason or "scheduled") == "scheduled" and not record.error then
      world:violate("mistimed", "a request was merged with a job that is due later")
    end
  end
end

local function check_replaced(world, request, record)
  local origin, start = origin_of(world, request.id, request.event - 1), asked_start(request)
  local is_fresh = origin and origin.value ~= request.value
  if not record or record.state == "running" then
    return
  elseif is_fresh and record.state == "delayed" and record.reason == "backoff" then
    world:violate("mistimed", "a job with other arguments still waits out a backoff")
  elseif start and record.reason ~= "backoff" and record.attempt == 0 then
    local slack = request.after - request.before + 0.01
    if math.abs(math.max(record.run_at, request.after) - math.max(start, request.after)) > slack then
      world:violate("mistimed", "a replace has left the start where it was")
    end
  end
end

local function check_turn(world, request)
  local options = request.options
  if not (options.group and world:is_ordered("q")) then
    return
  end
  local latest = world.latest[options.group]
  local is_in_turn = not (options.id or options.debounce) and options.dedup == nil
  -- A job that joins the group later than it was enqueued is the latest from then on.
  local may_have_moved = asked_start(request) or world.was_retried or world:switches_order()
  if request.status ~= "duplicate" then
    world.latest[options.group] = request.id
  elseif is_in_turn and latest and latest ~= request.id and not may_have_moved then
    world:violate("reordered", "a request of an ordered group was merged with one before the latest")
  end
end

--- Called when a request has been accepted.
function checks.answer(world, request)
  local record = world.q:get(request.id)
  if request.status == "duplicate" then
    check_duplicate(world, request, record)
  elseif request.status == "replaced" then
    check_replaced(world, request, record)
  end
  check_turn(world, request)
end

local function check_parent(world, parent)
  local record = world.client:queue(parent.queue):get(parent.id)
  -- Word of an expiry, or of a circle, can reach a child's queue after the child has been fetched.
  local may_be_late = world:options_for("a").deadline or record and (record.error or ""):find("circle")
  if world.copies[parent.copy].awaits[parent.await] then
    world:violate("orphaned", "a child runs after its parent has gone on")
  elseif not (record and LIVE[record.state] or may_be_late) then
    world:violate("orphaned", "a child runs, and its parent is %s", record and record.state or "gone")
  end
end

--- Called when a handler begins.
function checks.start(world, job)
  local copy, key = world:copy_of(job), job.idempotency_key or job.id
  local is_replaced = world:options_for("a").replace or world:options_for("a").debounce
  if copy.key_given and copy.key_given ~= key and not is_replaced then
    world:violate("rekeyed", "two runs of one copy have two idempotency keys")
  elseif (world.owners[key] or copy) ~= copy then
    world:violate("rekeyed", "two copies have one idempotency key")
  end
  copy.key_given, world.owners[key] = key, copy
  if job.args.parent then
    check_parent(world, job.args.parent)
  end
  local is_alone = not world.worker.raises or job.group and world:is_ordered(job.queue)
  local is_innocent = not (world.troubles[job.args.value] or world.crashes or job.name ~= "job" or world:times_out())
  if job.attempt > 1 and is_alone and is_innocent and not world:switches_order() then
    world:violate("blamed", "a job that has never failed is at attempt %d", job.attempt)
  end
end

--- An id with an endless marker has one job ever.
local function check_once(world, job, copy)
  local options = world:options_for(job.args.value)
  local is_forgotten = was_touched(world, job.id, "forget") or world.was_destroyed
  if options.dedup ~= math.huge or options.replace or options.debounce or is_forgotten or job.args.parent then
    return
  end
  local key = job.id .. " " .. (job.group or "") -- An id that was given is unique only within a partition.
  if (world.once[key] or copy) ~= copy then
    world:violate("repeated", "an id with an endless marker has had two jobs")
  end
  world.once[key] = copy
end

--- Called when a step's function is.
function checks.step(world, job, key)
  local copy = world:copy_of(job)
  if copy.steps[key] then
    world:violate("repeated", "a stored step ran again")
  end
  copy.steps[key] = true
  check_once(world, job, copy)
end

--- Called when a run has done its work.
function checks.effect(world, job)
  local copy = world:copy_of(job)
  if copy.is_done and not world:times_out() then
    world:violate(world.worker.batch and "rerun" or "repeated", "a job's work was done twice, with no fault")
  end
  copy.is_done = true
  check_once(world, job, copy)
end

--- Called when a job has its grant, with the figures of its slot.
function checks.granted(world, figures)
  world.grants = world.grants or {}
  table.insert(world.grants, world.lab:now())
  if figures.held ~= 1 or world.grants[#world.grants] - (world.grants[#world.grants - 2] or 0) < 19 then
    world:violate("woken", "a limiter has granted too much")
  end
end

function checks.awake(world, job, copy)
  if world.lab:now() < copy.wakes_at and not was_touched(world, job.id, "promote") then
    world:violate("woken", "a sleep has ended early")
  end
end

function checks.count_calls(world)
  return not world.worker.concurrency and loader.count_calls(world.lab.server)
end

--- Called when an await has returned. `before` is the count of calls before it, if it had returned in an earlier run.
function checks.replayed(world, copy, before)
  -- The renewer may make a call meanwhile, so each await counts once at most.
  copy.replay_calls = copy.replay_calls + (before and checks.count_calls(world) > before and 1 or 0)
  if copy.replay_calls == MAX_REPLAY_CALLS + 1 then
    world:violate("unbounded", "a replay makes a call for each of its awaits")
  end
end

local function each_record(world, states, visit)
  for _, queue in ipairs(world.queues) do
    for _, state in ipairs(states) do
      for _, record in ipairs((assert(queue:list(state)))) do
        visit(queue, record)
      end
    end
  end
end

local function check_death(world, _, record)
  local why, row = record.error or "", world.troubles[(record.args or {}).value]
  if why:find("a passing fault") then
    if record.opts.attempts > 1 then
      world:violate("exhausted", "a job died that stored a step before each of its failures")
    end
  elseif not (row or why:find("^await ") or why:find("circle") or world.crashes) then
    world:violate("blamed", "a job with no fault of its own is dead: %s", why)
  end
end

local function check_wait(world, queue, record)
  local links = queue.explain and assert(queue:explain(record.id))
  local first = links and links[1]
  local is_own = first and queue:get(record.id).state == record.state -- Else the id has a newer copy.
  if not first and (not links or queue:get(record.id).state ~= "running") then
    world:violate("unexplained", "nothing says why a job is %s", record.state)
  elseif is_own and record.state == "waiting" and record.run_at < world.burst_began then
    local is_held = HOLDS[first.reason] or world.settings.rate or world.crashes
    if not is_held then
      world:violate("unexplained", "a worker left a job that waits only for '%s'", first.reason)
    end
  end
end

--- Called when a worker has run all that it can.
function checks.idle(world)
  each_record(world, { "dead" }, function(queue, record)
    check_death(world, queue, record)
  end)
  each_record(world, { "waiting", "delayed", "blocked" }, function(queue, record)
    check_wait(world, queue, record)
  end)
end

--- Called when a worker has seen a tick come due, with the queue's totals before and after.
function checks.tick(world, before, after)
  if after.queued + after.duplicates == before.queued + before.duplicates then
    world:violate("refused", "a tick has left no job, and is in no total")
  end
end

local function was_just_done(world, request)
  local event = request.event
  repeat -- A marker is that of the last request which made a job.
    local origin = origin_of(world, request.id, event)
    local options = origin and origin.options or {}
    local is_recent = origin and request.before <= origin.after + (options.dedup or DEFAULT_DEDUP)
    if origin and (is_recent or options.unique_until) and has_run(world, request.id, origin.event, request.event) then
      return true
    end
    event = origin and origin.event - 1
  until not origin
  return false
end

local function check_request(world, request, has_expired)
  local is_duplicate = request.status == "duplicate"
  local origin = origin_of(world, request.id, request.event)
  local is_served = has_run(world, request.id, request.event, math.huge, not is_duplicate and request.value)
    or is_duplicate and was_just_done(world, request)
    or origin_of(world, request.id, math.huge) ~= origin and world:replaces()
    or has_expired and origin and (origin.options.expires or origin.options.deadline)
    or request.follows_last_attempt -- If that fails, an equal follow-up dies with it.
  if not (is_served or world.removes or world.crashes and origin.options.attempts == 1) then
    local what = is_duplicate and "swallowed" or "stuck"
    world:violate(what, "request %s was %s, and its work was never done", world:short(request.id), request.status)
  end
end

--- Called when no job is live, or none will end.
function checks.ending(world)
  local totals = {}
  for _, queue in ipairs(world.queues) do
    local stats = assert(queue:stats())
    for state in pairs(LIVE) do
      if stats[state] > 0 then
        world:violate("stuck", "%d jobs of %s are %s for good", stats[state], queue.name, state)
      end
    end
    totals[queue.name] = stats.totals
    local has_only_aged = not (world.was_retried or world.was_destroyed or world:has_row("delete", "purge dead"))
    local uncounted = stats.totals.died - stats.dead - (stats.totals.discarded or 0)
    if has_only_aged and uncounted ~= 0 and not (world.has_shape or world:has_followups()) then
      world:violate("dropped", "%d dead jobs of %s are gone, and in no total", uncounted, queue.name)
    end
  end
  for _, request in ipairs(world.requests) do
    check_request(world, request, totals.q.expired > 0)
  end
end

--- Called when every record, marker and override has been removed.
function checks.keys(world)
  for _, key in ipairs(leftovers({ world.lab.server })) do
    world:violate("leaked", "the key %s is left, and has no TTL", key)
  end
end

return checks
