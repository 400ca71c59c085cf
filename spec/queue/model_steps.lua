-- What the specs of the models share: random operations, the comparison of states, and workers of each kind.
local assert = require("luassert")
local jobq = require("jobq")

local FAR = 10000

local steps = { ON_ONE_ID = 35, ON_ANYTHING = 40, WORKERS = { "serial", "concurrent", "batch" } }
steps.ENDINGS = { "done", "done", "done", "fail", "fail", "back off", "fatal", "later" }

local function answer(ok, _, code)
  return ok == true and "ok" or ok or code
end
steps.answer = answer

--- One random operation on both the queue and the model. Returns both answers.
--- A roll up to ON_ONE_ID touches only the job with that id.
function steps.operate(random, q, model, id, roll)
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
    options.group = model:group_for(id, random)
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
  elseif ending == "throttle" or ending == "yield" then
    return jobq.throttle(ending == "throttle" and FAR or 0)
  end
  return ending == "fatal" and jobq.fatal() or ending == "later" and jobq.later(FAR) or ending == "done", "failed"
end

function steps.compare(q, model, ids)
  local stats = q:stats()
  stats.oldest_age, stats.workers = nil, nil
  assert.same(model:stats(), stats)
  for i, job in ipairs(assert(q:get_many(ids))) do
    assert.same({ model:get(ids[i]) }, job and { job.state, job.args.v, job.meta } or { "not_found" }, ids[i])
  end
end

--- Runs a worker of one of WORKERS. Its handler makes assertions and returns an ending, and the first assertion to fail
--- is raised. It gets the jobs of a batch one by one, with a table that they share.
function steps.run(client, kind, options, handler)
  local worker, mismatch = client:worker({ queues = { "q" }, concurrency = kind == "concurrent" and 8 or 1 }), nil
  local function checked(args, job, batch)
    local ok, ending = pcall(handler, args, job, batch)
    mismatch = mismatch or not ok and ending or nil
    return handler_result(ok and ending or "done")
  end
  local function check_each(jobs)
    local batch = {}
    for _, job in ipairs(jobs) do
      job:resolve(checked(job.args, job, batch))
    end
  end
  if kind == "batch" then
    worker:handle_batch("job", check_each, { size = 7 }):handle_batch("other", check_each, { size = 3 })
  else
    worker:handle("*", checked)
  end
  local ran = worker:run(options)
  if mismatch then
    error(mismatch, 0)
  end
  return ran
end

return steps
