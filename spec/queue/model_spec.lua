local Lab = require("spec.support.lab")
local Model = require("spec.queue.model")
local Random = require("spec.support.random")
local jobq = require("jobq")

local IDS = { "a", "b", "c", "d" }
local FAR = 10000

local function answer(ok, _, code)
  return ok == true and "ok" or ok or code
end

--- One random operation on both the queue and the model. Returns both answers.
local function operate(random, q, model)
  local roll, id = random:pick(40), random:one_of(IDS)
  if roll <= 26 then
    local options = { id = id, dedup = random:one_of({ 0, 0, FAR, math.huge }), attempts = random:pick(3), backoff = 0 }
    for name, value in pairs({ keep = FAR, replace = true, unique_until = "finished", expires = FAR * 2 }) do
      options[name] = (roll + #name) % 4 == 0 and value or nil
    end
    options.priority = random:one_of({ 0, 0, 0, 1, -1 })
    options[random:one_of({ "delay", "debounce" })] = random:pick(10) == 1 and FAR or nil
    local name, v = random:pick(12) == 1 and "other" or "job", random:pick(2)
    local _, status, code = q:enqueue(name, { v = v }, options)
    return code or status, model:enqueue(name, v, options)
  elseif roll <= 29 then
    return answer(q:cancel(id)), model:cancel(id)
  elseif roll <= 32 then
    return answer(q:retry(id)), model:retry(id)
  elseif roll <= 35 then
    model.markers[id] = nil
    return q:forget(id), true
  elseif roll == 36 then
    return q:retry_dead(), model:retry_dead()
  elseif roll <= 38 then
    local state = random:one_of({ "waiting", "delayed", "delayed", "dead" })
    return q:purge(state), model:purge(state)
  elseif roll == 39 then
    model.paused = random:pick(3) == 1
    return q[model.paused and "pause" or "resume"](q), true
  end
  model.max_waiting = random:one_of({ false, false, 2 })
  return q:configure({ max_waiting = model.max_waiting }), true
end

describe("random operations", function()
  local lab = Lab.each(before_each, after_each)

  for seed = 1, 8 do
    it("agree with the model, seed " .. seed, function()
      local client = lab:connect({ layout = seed % 4 == 0 and "plain" or "namespaced" })
      local random, q, model, mismatch = Random.new(seed), client:queue("q"), Model.new(), nil

      local function compare()
        local stats = q:stats()
        stats.oldest_age, stats.workers = nil, nil
        assert.same(model:stats(), stats)
        for _, id in ipairs(IDS) do
          local job, _, code = q:get(id)
          assert.same({ model:get(id) }, { job and job.state or code, job and job.args.v })
        end
      end

      local function act(count)
        for _ = 1, count do
          local got, expected = operate(random, q, model)
          assert.equal(expected, got)
          compare()
        end
      end

      local worker, expected, how = client:worker({ queues = { "q" } }), nil, nil
      worker:handle("*", function(args, job)
        mismatch = select(
          2,
          pcall(function()
            assert.same({ expected.id, expected.v, expected.failures + 1 }, { job.id, args.v, job.attempt })
            act(random:pick(6) - 1)
          end)
        )
        return how == "fatal" and jobq.fatal() or how == "later" and jobq.later(FAR) or how == "done", "failed"
      end)
      for _ = 1, 120 do
        act(random:pick(4))
        expected, how = model:fetch(), random:one_of({ "done", "done", "done", "fail", "fail", "fatal", "later" })
        assert.equal(expected and 1 or 0, worker:run({ burst = true, max_jobs = 1 }))
        assert.is_nil(mismatch)
        if expected then
          model:settle(expected, how)
        end
        compare()
      end
    end)
  end
end)
