local Lab = require("spec.support.lab")
local Model = require("spec.queue.model")
local Random = require("spec.support.random")
local jobq = require("jobq")

local IDS = { "a", "b", "c", "d" }
local FAR = 10000
local ON_ONE_ID, ON_ANYTHING = 35, 40
local ENDINGS = { "done", "done", "done", "fail", "fail", "back off", "fatal", "later" }

local function answer(ok, _, code)
  return ok == true and "ok" or ok or code
end

--- One random operation on both the queue and the model. Returns both answers.
--- A roll up to ON_ONE_ID touches only the job with that id.
local function operate(random, q, model, id, roll)
  if roll <= 26 then
    local options = { id = id, dedup = random:one_of({ 0, 0, FAR, math.huge }), attempts = random:pick(3), backoff = 0 }
    for name, value in pairs({ keep = FAR, replace = true, unique_until = "finished", expires = FAR * 2 }) do
      options[name] = (roll + #name) % 4 == 0 and value or nil
    end
    -- A replaced job keeps its place, but takes its new priority if a worker fetches it ahead and hands it back.
    local priorities, number = { 0, 0, 0, 1, -1 }, id:match("%d+")
    options.priority = number and priorities[number % 5 + 1] or random:one_of(priorities)
    options[random:one_of({ "delay", "debounce" })] = random:pick(10) == 1 and FAR or nil
    options.meta = random:pick(3) == 1 and { n = random:pick(100) } or nil
    options.backoff, options.deadline = random:one_of({ 0, { 0, 0 } }), random:pick(4) == 1 and FAR * 3 or nil
    local name, v = random:pick(12) == 1 and "other" or "job", random:pick(2)
    local _, status, code = q:enqueue(name, { v = v }, options)
    return code or status, model:enqueue(name, v, options)
  elseif roll <= 29 then
    return answer(q:cancel(id)), model:cancel(id)
  elseif roll <= 32 then
    return answer(q:retry(id)), model:retry(id)
  elseif roll == 33 then
    return answer(q:delete(id)), model:delete(id)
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

local function handler_result(ending)
  if ending == "back off" then
    return jobq.retry("failed", FAR)
  end
  return ending == "fatal" and jobq.fatal() or ending == "later" and jobq.later(FAR) or ending == "done", "failed"
end

local function compare(q, model, ids)
  local stats = q:stats()
  stats.oldest_age, stats.workers = nil, nil
  assert.same(model:stats(), stats)
  for i, job in ipairs(assert(q:get_many(ids))) do
    assert.same({ model:get(ids[i]) }, job and { job.state, job.args.v, job.meta } or { "not_found" }, ids[i])
  end
end

--- Runs a worker whose handler makes assertions and returns one of ENDINGS. The first assertion to fail is raised.
local function run_checked(client, options, handler)
  local worker, mismatch = client:worker({ queues = { "q" } }), nil
  worker:handle("*", function(args, job)
    local ok, ending = pcall(handler, args, job)
    mismatch = mismatch or not ok and ending or nil
    return handler_result(ok and ending or "done")
  end)
  local ran = worker:run(options)
  if mismatch then
    error(mismatch, 0)
  end
  return ran
end

describe("random operations", function()
  local lab = Lab.each(before_each, after_each)

  local function set_up(seed)
    local client = lab:connect({ layout = seed % 4 == 0 and "plain" or "namespaced" })
    return client, client:queue("q"), Model.new(), Random.new(seed)
  end

  for seed = 1, 8 do
    it("agree with the model, one job at a time, seed " .. seed, function()
      local client, q, model, random = set_up(seed)

      local function act(count)
        for _ = 1, count do
          local got, expected = operate(random, q, model, random:one_of(IDS), random:pick(ON_ANYTHING))
          assert.equal(expected, got)
          compare(q, model, IDS)
        end
      end

      for _ = 1, 120 do
        act(random:pick(4))
        local promoted = random:one_of(IDS)
        assert.equal(model:promote(promoted), answer(q:promote(promoted)))
        local expected, ending = model:fetch(), random:one_of(ENDINGS)
        local ran = run_checked(client, { burst = true, max_jobs = 1 }, function(args, job)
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
    it("agree with the model, in batches, seed " .. seed, function()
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
          assert.equal(model:cancel(other.id), answer(q:cancel(other.id)))
          cancelled[other.id] = true
        end
      end

      local function handle(args, job)
        if cancelled[job.id] then -- It had been fetched already, so it may start. Its result does not count.
          cancelled[job.id] = nil
          return random:one_of(ENDINGS)
        end
        local expected, ending = model.live[job.id], random:one_of(ENDINGS)
        assert.is_true(expected ~= nil and not expected.delayed, job.id .. " is not waiting")
        assert.same({ expected.v, expected.failures + 1 }, { args.v, job.attempt }, job.id)
        if unstarted[expected] then
          assert.equal(model:next_job(unstarted).id, job.id)
        end
        unstarted[expected], expected.running = nil, true
        if random:pick(6) == 1 then
          meddle(job.id)
        end
        model:settle(expected, ending)
        return ending
      end

      for round = 1, 5 do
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
        run_checked(client, { burst = true }, handle)
        assert.is_nil(model:next_job())
        compare(q, model, ids)
        assert.equal(model:purge("delayed"), q:purge("delayed"))
      end
      assert.is_true(most_running > 4, "the worker never held a batch")
    end)
  end
end)
