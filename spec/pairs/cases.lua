-- The cases of the generator, and playing one. The first cases are all pairs of features.lua's rows, and the rest are
-- random triples. A case's number and the seed decide all that it does.
local Random = require("spec.support.random")
local World = require("spec.pairs.world")
local checks = require("spec.pairs.checks")
local features = require("spec.pairs.features")
local handlers = require("spec.pairs.handlers")
local sagas = require("spec.pairs.sagas")
local stories = require("spec.pairs.stories")

local cases = { PAIRS = math.floor(#features * (#features - 1) / 2) }

local VALUES = { "a", "a", "b", "b", "c" }
local PAUSES = { 0, 0, 0, 0.5, 20, 200, 700 }
local ROUNDS, MAX_LAST_ROUNDS, LAST_PAUSE = 4, 150, 1000
local MAX_STORY = 60

local function rows_of(number, random)
  if number > cases.PAIRS then
    local left, rows = { (table.unpack or unpack)(features) }, {}
    for i = 1, 3 do
      rows[i] = table.remove(left, random:pick(#left))
    end
    return rows
  end
  local first = 1
  while number > #features - first do
    number, first = number - (#features - first), first + 1
  end
  return { features[first], features[first + number] }
end

local function random_of(seed, number)
  local random = Random.new(seed * 100003 + number)
  random:pick(1)
  return random
end

--- Tells whether a case has a feature with a word in its name.
function cases.has_feature(seed, number, word)
  for _, row in ipairs(rows_of(number, random_of(seed, number))) do
    if row.name:find(word, 1, true) then
      return true
    end
  end
  return false
end

local function without_excluded(rows)
  local is_excluded, kept = {}, {}
  for _, row in ipairs(rows) do
    is_excluded[row.excludes or ""] = true
  end
  for _, row in ipairs(rows) do
    kept[#kept + 1] = not is_excluded[row.name] and row or nil
  end
  return kept
end

local function rows_named(names)
  local rows = {}
  for _, row in ipairs(features) do
    rows[row.name] = row
  end
  for i, name in ipairs(names) do
    rows[i] = assert(rows[name], name)
  end
  return { (table.unpack or unpack)(rows) }
end

local function run_worker(world, worker, max_jobs)
  local ticks, before = world.ticks, world.ticks and assert(world.q:stats()).totals
  world.burst_began = world.lab:now()
  assert(worker:run({ burst = true, max_jobs = max_jobs }))
  if ticks and math.floor(world.burst_began / ticks.every) > math.floor(ticks.since / ticks.every) then
    checks.tick(world, before, assert(world.q:stats()).totals)
  end
  if ticks then
    ticks.since = world.lab:now()
  end
  if not max_jobs then
    checks.idle(world)
    stories.check_idle(world)
  end
end

local function give_commands(world)
  for _, row in ipairs(world.rows) do
    if row.command and world.random:pick(2) == 1 then
      row.command(world)
      if world.ticks and (row.crashes or row.name:find("worker")) then -- That worker may have seen the tick.
        world.ticks.since = world.lab:now()
      end
    end
  end
end

local function play_round(world, worker)
  local random = world.random
  for _ = 1, random:pick(4) do
    world:request(random:one_of(VALUES))
    world:pass_time(random:pick(4) == 1 and random:one_of(PAUSES) or 0)
  end
  give_commands(world)
  if random:pick(4) > 1 then
    run_worker(world, worker, random:pick(2) == 1 and random:pick(3) or nil)
  end
  give_commands(world)
  world:pass_time(random:one_of(PAUSES))
end

local function count_live(world)
  local count = 0
  for _, queue in ipairs(world.queues) do
    local stats = assert(queue:stats())
    count = count + stats.waiting + stats.delayed + stats.blocked + stats.running
  end
  return count
end

--- Lifts what only an operator can, and lets time pass until every job has ended.
local function settle(world, worker)
  if world.ticks then
    world.ticks = assert(world.q:unschedule("tick")) and nil
  end
  if world:has_row("pause", "pause a group") then
    assert(world.q:resume() and world.queues[2]:resume() and world.q:group("g"):resume())
  end
  for _ = 1, MAX_LAST_ROUNDS do
    run_worker(world, worker)
    if count_live(world) == 0 or #world.violations > 20 then
      return
    end
    world:pass_time(LAST_PAUSE)
  end
end

local function clear(world, worker)
  for _, job in ipairs(world.seen) do
    job[1]:forget(job[2])
  end
  for _, queue in ipairs(world.queues) do
    assert(queue:purge("dead"))
  end
  assert(world.q:group("g"):configure({ concurrency = false, weight = false }))
  for _ = 1, world.crashes and 2 or 1 do -- A dead worker's lease goes in two steps.
    world.lab.clock:step(LAST_PAUSE)
    assert(worker:run({ burst = true }))
  end
end

local function play(world)
  local worker = handlers.add(world, world:new_worker())
  for _, row in ipairs(world.rows) do
    if row.settings then
      world:configure(row.settings)
    end
  end
  for _, row in ipairs(world.rows) do
    if row.begin then
      row.begin(world)
    end
  end
  for _ = 1, ROUNDS do
    play_round(world, worker)
  end
  settle(world, worker)
  checks.ending(world)
  sagas.check_ending(world)
  clear(world, worker)
  checks.keys(world)
end

--- Plays one case on a lab that has a clock. `names` replaces the rows that the number would give.
--- Returns the kinds of violation that it found, as a set, and a few lines on the first.
function cases.play(lab, seed, number, names)
  local random = random_of(seed, number)
  local world = World.new(lab, names and rows_named(names) or without_excluded(rows_of(number, random)), random)
  local ok, problem = xpcall(play, debug.traceback, world)
  world.client:close()
  lab:redis("CONFIG", "SET", "maxmemory", "0")
  lab:redis("FLUSHALL")
  lab.clock:step(-lab.clock.milliseconds / 1000)
  if not ok then
    world:violate("stuck", "a call has failed: %s", problem)
  end
  local kinds, rows, first = {}, {}, world.violations[1]
  for _, violation in ipairs(world.violations) do
    kinds[violation.kind] = true
  end
  for i, row in ipairs(world.rows) do
    rows[i] = row.name
  end
  if not first then
    return kinds
  end
  local story = table.concat(world.story, "; ", 1, math.min(first.after, MAX_STORY))
  local lines = "--seed %d --case %d: %s\n  rule %s, %s: %s\n  %s"
  return kinds,
    lines:format(seed, number, table.concat(rows, " + "), checks.RULES[first.kind], first.kind, first.message, story)
end

return cases
