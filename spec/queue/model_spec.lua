local Lab = require("spec.support.lab")
local Model = require("spec.queue.model")
local Random = require("spec.support.random")
local jobq = require("jobq")
local steps = require("spec.queue.model_steps")

local IDS = { "a", "b", "c", "d" }
local ON_ONE_ID, ON_ANYTHING, ENDINGS = steps.ON_ONE_ID, steps.ON_ANYTHING, steps.ENDINGS
local answer, operate, compare = steps.answer, steps.operate, steps.compare

describe("random operations", function()
  local lab = Lab.each(before_each, after_each)

  local function set_up(seed)
    local client = lab:connect({ layout = seed % 4 == 0 and "plain" or "namespaced" })
    return client, client:queue("q"), Model.new(), Random.new(seed)
  end

  for seed = 1, 9 do
    local kind = steps.WORKERS[seed % 3 + 1]

    it(("agree with the model, one job at a time, on a %s worker, seed %d"):format(kind, seed), function()
      local client, q, model, random = set_up(seed)

      local function act(count)
        for _ = 1, count do
          local got, expected = operate(random, q, model, random:one_of(IDS), random:pick(ON_ANYTHING))
          assert.equal(expected, got)
          compare(q, model, IDS)
        end
      end

      for _ = 1, 100 do
        act(random:pick(4))
        local promoted = random:one_of(IDS)
        assert.equal(model:promote(promoted), answer(q:promote(promoted)))
        local expected, ending = model:fetch(), random:one_of(ENDINGS)
        local ran = steps.run(client, kind, { burst = true, max_jobs = 1 }, function(args, job)
          assert.same({ expected.id, expected.v, expected.failures + 1 }, { job.id, args.v, job.attempt })
          assert.same({ expected.options.meta, expected.options.attempts }, { job.meta, job.attempts })
          act(random:pick(6) - 1)
          return ending
        end)
        assert.equal(expected and 1 or 0, ran)
        if expected then
          model:settle(expected, ending)
        end
        compare(q, model, IDS)
      end
    end)

    -- How far the worker fetches ahead, and when it reports, is its own affair. So a handler does only what has the
    -- same result either way: anything to its own id, and a cancel of a job that has not started.
    it(("agree with the model, in bursts, on a %s worker, seed %d"):format(kind, seed), function()
      local client, q, model, random = set_up(seed)
      local ids, most_running = {}, 0
      for i = 1, 300 do
        ids[i] = "job " .. i
      end
      local unstarted, cancelled

      local function act(id, roll)
        local got, expected = operate(random, q, model, id, roll)
        assert.equal(expected, got, id)
      end

      local function meddle(own_id)
        most_running = math.max(most_running, q:stats().running)
        for _ = 1, random:pick(3) do
          act(own_id, random:pick(ON_ONE_ID))
        end
        local other = model:next_job(unstarted)
        if other and random:pick(3) == 1 then
          cancelled[other.id] = "under way"
          assert.equal(model:cancel(other.id), answer(q:cancel(other.id)))
          cancelled[other.id], model.markers[other.id] = true, nil
          assert(q:forget(other.id)) -- A job that has been fetched counts as started, so an endless marker may stay.
        end
      end

      local function handle(args, job)
        if cancelled[job.id] then -- It had been fetched already, so it may start. Its result does not count.
          while cancelled[job.id] == "under way" do
            jobq.sleep(0.001)
          end
          cancelled[job.id] = nil
          return random:one_of(ENDINGS)
        end
        local expected, ending = model.live[job.id], random:one_of(ENDINGS)
        assert.is_true(expected ~= nil and not expected.delayed, job.id .. " is not waiting")
        assert.same({ expected.v, expected.failures + 1 }, { args.v, job.attempt }, job.id)
        if unstarted[expected] then
          assert.equal(model:next_job(unstarted, kind == "batch" and job.name).id, job.id)
        end
        unstarted[expected], expected.running = nil, true
        if random:pick(6) == 1 then
          meddle(job.id)
        end
        model:settle(expected, ending)
        return ending
      end

      for round = 1, 4 do
        for _ = 1, 400 do
          act(random:one_of(ids), random:pick(ON_ONE_ID))
        end
        unstarted, cancelled = {}, {}
        for _, job in pairs(model.live) do
          unstarted[job] = true
        end
        if round % 2 == 0 then -- The model does not know in which order the delays would have ended.
          local count = 0
          for id, job in pairs(model.live) do
            if job.delayed then
              count, unstarted[job] = count + 1, model:promote(id) and nil
            end
          end
          assert.equal(count, q:promote_all())
        end
        steps.run(client, kind, { burst = true }, handle)
        assert.is_nil(model:next_job())
        compare(q, model, ids)
        assert.equal(model:purge("delayed"), q:purge("delayed"))
      end
      assert.is_true(most_running > 4, "the worker never held a batch")
    end)
  end
end)
