local Grouped = require("spec.queue.model_groups")
local Lab = require("spec.support.lab")
local Random = require("spec.support.random")
local groups = require("spec.support.groups")
local jobq = require("jobq")
local merged = require("spec.support.merged")
local steps = require("spec.queue.model_steps")

local SEEDS = tonumber(os.getenv("JOBQ_SEEDS")) or 6
local ENDINGS = merged(steps.ENDINGS, { [#steps.ENDINGS + 1] = "yield" })

local function numbered(count)
  local ids = {}
  for i = 1, count do
    ids[i] = "job " .. i
  end
  return ids
end

--- One random operation on a group, or on the settings for all. Returns the queue's answer and the model's.
local function operate_on_group(random, q, model)
  local name, roll = random:one_of(model.names), random:pick(8)
  local setting = random:one_of({ "concurrency", "max_waiting" })
  local value = random:one_of({ false, setting == "concurrency" and random:pick(3) or 2 + random:pick(40) })
  if roll <= 3 then
    model:group(name).paused = roll == 1
    model:group(name).throttled = roll == 1 and model:group(name).throttled
    return q:group(name)[roll == 1 and "pause" or "resume"](q:group(name)), true
  elseif roll <= 5 then
    model:group(name).own[setting] = value or nil
    return q:group(name):configure({ [setting] = value }), true
  elseif roll <= 7 then
    model.settings["group_" .. setting] = value
    return q:configure({ ["group_" .. setting] = value }), true
  end
  return q:group(name):purge(), model:purge_group(name)
end

local function compare(q, model, ids)
  steps.compare(q, model, ids)
  local expected, found = model:listed(), {}
  for _, record in ipairs((assert(q:groups()))) do
    found[record.name] = merged(assert(q:group(record.name):stats()))
    assert.equal(model:group(record.name).throttled or false, found[record.name].throttled_until ~= nil)
    found[record.name].oldest_age, found[record.name].throttled_until = nil, nil
    assert.same({ found[record.name].running, found[record.name].paused }, { record.running, record.paused })
  end
  assert.same(expected, found)
end

--- A throttle outlasts the spec, so another group takes that one's place.
local function replace_group(model, name)
  for i, each in ipairs(model.names) do
    model.names[i] = each == name and name .. "'" or each
  end
end

describe("random operations on groups", function()
  local lab = Lab.each(before_each, after_each)

  local function set_up(seed)
    local settings = { ordered = seed % 2 == 0 }
    local model = Grouped.new({ "a", "b", "c" }, settings)
    model:group("a").own.weight = 2
    assert(lab.q:configure(settings) and lab.q:group("a"):configure({ weight = 2 }))
    return lab.q, model, Random.new(seed)
  end

  local function assert_nothing_is_left(q, model)
    for name in pairs(model.groups) do
      if name ~= "" then
        assert.equal(model:purge_group(name), q:group(name):purge())
        assert(q:group(name):resume())
        assert(q:group(name):configure({ concurrency = false, max_waiting = false, weight = false }))
      end
    end
    assert(q:resume() and q:purge("waiting"))
    lab:drain() -- The jobs with no group keep their turn until a fetch finds none.
    assert.same({}, groups.keys(lab))
    assert.equal(0, q:stats().groups)
  end

  for seed = 1, SEEDS do
    local kind = steps.WORKERS[seed % 3 + 1]
    local label = ("%s, on a %s worker, seed %d"):format(seed % 2 == 0 and "ordered" or "unordered", kind, seed)

    it("agree with the model, one job at a time, " .. label, function()
      local q, model, random = set_up(seed)
      local ids, runs = numbered(12), 0

      local function act(count)
        for _ = 1, count do
          local got, expected
          if random:pick(8) == 1 then
            got, expected = operate_on_group(random, q, model)
          else
            got, expected = steps.operate(random, q, model, random:one_of(ids), random:pick(steps.ON_ANYTHING))
          end
          assert.equal(expected, got)
          model:observe()
        end
        compare(q, model, ids)
      end

      for _ = 1, 120 do
        act(random:pick(5))
        local promoted = random:one_of(ids)
        assert.equal(model:promote(promoted), steps.answer(q:promote(promoted)))
        local may_start, started, ending = model:observe(), nil, random:one_of(ENDINGS)
        local ran = steps.run(lab.client, kind, { burst = true, max_jobs = 1 }, function(args, job)
          started = model:start(job.id)
          model:take_turn(started)
          assert.same({ started.v, started.failures + 1, started.options.group }, { args.v, job.attempt, job.group })
          act(random:pick(5) - 1)
          ending = job.group and random:pick(25) == 1 and "throttle" or ending
          replace_group(model, ending == "throttle" and job.group)
          return ending
        end)
        assert.equal(may_start and 1 or 0, ran)
        if started then
          model:settle(started, ending)
          model:observe()
        end
        runs = runs + ran
      end
      assert.is_true(runs > 15, runs)
      assert_nothing_is_left(q, model)
    end)

    -- A worker fetches ahead. So nothing changes during a burst but by its handlers' outcomes, and only in an ordered
    -- group is the place known of a job that runs again.
    it("agree with the model, in bursts, " .. label, function()
      local q, model, random = set_up(seed)
      local ids, unstarted, most_running = numbered(150), nil, 0

      local function start(job)
        local expected = assert(model.live[job.id], job.id .. " is not live")
        if model:is_ordered(job.group or "") then
          return model:start(job.id)
        end
        local among = { [expected] = true }
        for other in pairs(unstarted[expected] and unstarted or {}) do
          among[other] = kind ~= "batch" or other.name == job.name or nil
        end
        unstarted[expected] = nil
        return model:start(job.id, among)
      end

      local function handle(args, job, batch)
        local is_ordered = model:is_ordered(job.group or "")
        if is_ordered and batch and batch[job.group] then -- It goes back, behind the one that runs again.
          model.live[job.id].has_run = true -- Its handler has seen it, so an endless marker outlives it.
          return "done"
        end
        local started, ending = start(job), random:one_of(steps.ENDINGS)
        assert.same({ started.v, started.failures + 1 }, { args.v, job.attempt }, job.id)
        most_running = math.max(most_running, model:stats().running)
        jobq.sleep(kind == "concurrent" and random:pick(3) / 1000 or 0)
        ending = is_ordered and random:pick(40) == 1 and "throttle" or ending
        replace_group(model, ending == "throttle" and job.group)
        model:settle(started, ending)
        if batch and is_ordered then
          batch[job.group] = model.live[job.id] ~= nil
        end
        return ending
      end

      for _ = 1, 5 do
        for _ = 1, 200 do
          local got, expected = steps.operate(random, q, model, random:one_of(ids), random:pick(steps.ON_ONE_ID))
          assert.equal(expected, got)
        end
        for _ = 1, 3 do
          assert.equal(operate_on_group(random, q, model))
        end
        unstarted = {}
        for _, job in pairs(model.live) do
          unstarted[job] = true
        end
        steps.run(lab.client, kind, { burst = true }, handle)
        assert.is_false(model:observe())
        compare(q, model, ids)
        assert.equal(model:purge("delayed"), q:purge("delayed"))
      end
      assert.is_true(most_running > (kind == "concurrent" and 1 or 0))
      assert_nothing_is_left(q, model)
    end)
  end
end)
