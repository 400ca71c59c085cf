local Lab = require("spec.support.lab")

describe("damage", function()
  local lab = Lab.each(before_each, after_each)
  local KEY = "jobq:{q}:jobDetails:bad"

  for _, case in ipairs({
    { "an argument is missing", "HDEL", KEY, "n" },
    { "an argument is missing", "HSET", KEY, "extra", "1" },
    { "argument 'n' does not hold its type", "HSET", KEY, "n", "99999999999999999999" },
    { "argument 't' does not hold its type", "HSET", KEY, "t", "\221\0\0\255\255" },
    { "argument 't' does not hold its type", "HSET", KEY, "t", ("\145"):rep(5000) .. "\1" },
    { "argument 't' does not hold its type", "HSET", KEY, "t", "\129\203\127\248\0\0\0\0\0\0\1" },
    { "no jobq:job field", "HDEL", KEY, "jobq:job" },
    { "malformed", "HSET", KEY, "jobq:job", "1|it" },
    { "format version 2", "HSET", KEY, "jobq:job", "2|it||job" },
    { "not a hash", "SET", KEY, "a string" },
  }) do
    for _, position in ipairs({ 1, 90 }) do -- read inside the step, and beside it
      it(("to a job at %d kills that job alone: %s"):format(position, case[1]), function()
        local jobs = {}
        for i = 1, 100 do
          jobs[i] = { "job", { n = i, t = { i } }, { id = i == position and "bad" or i } }
        end
        assert(lab.q:enqueue_many(jobs))
        lab:redis((table.unpack or unpack)(case, 2))
        assert.matches(case[1]:gsub("not a hash", "damaged"), lab.q:get("bad").error)
        assert.equal(99, #lab:drain())
        assert.same({ "dead", 0 }, { lab.q:get("bad").state, lab.q:stats().running })
        assert.matches(case[1], lab.q:list("dead")[1].error)
      end)
    end
  end

  it("to bookkeeping fields is ignored", function()
    assert(lab.q:enqueue("job", {}, { id = "bad", backoff = 0 }))
    lab:redis("HSET", KEY, "jobq:failures", "nan", "jobq:at", "1e999", "jobq:run_at", "x", "jobq:expires", "-")
    lab:redis("HSET", "jobq:{q}:meta", "due", "soon", "done", "many")
    assert.equal(3, #lab:drain(error))
    assert.equal("dead", lab.q:get("bad").state)
  end)

  it("in the form of a details key of another type fails the enqueue, and is left alone", function()
    lab:redis("RPUSH", KEY, "theirs")
    local code, message = Lab.code(lab.q:enqueue("job", {}, { id = "bad" }))
    assert.equal("redis", code)
    assert.matches("not a hash", message)
    assert.same({ { "theirs" }, {} }, { lab:redis("LRANGE", KEY, 0, -1), lab:keys("*:job:*") })
  end)

  for _, name in ipairs({ "queue", "running", "leases", "delayed", "dead", "ranked", "followups", "meta" }) do
    it("to the key '" .. name .. "' fails calls by name, while the worker serves its other queues", function()
      assert(lab.q:configure({}))
      lab:redis("SET", "jobq:{q}:" .. name, "a string")
      local code, message = Lab.code(lab.q:stats())
      assert.equal("redis", code)
      assert.matches("jobq:{q}:" .. name .. " holds a string", message, 1, true)

      local worker = lab.client:worker({ queues = { "q", "other" } })
      worker:handle("mend", function()
        lab:redis("DEL", "jobq:{q}:" .. name)
        assert(lab.q:enqueue("after"))
      end)
      worker:handle("after", function() end)
      assert(lab.client:queue("other"):enqueue("mend"))
      assert.equal(2, worker:run({ max_jobs = 2 }))
      assert.equal(1, lab.q:stats().totals.done)
    end)
  end

  it("is not assumed of a queue in a later format or another layout, which is refused by name", function()
    assert(lab.q:enqueue("job"))
    assert.matches('layout = "namespaced"', select(2, lab:connect({ layout = "plain" }):queue("q"):stats()))
    lab:redis("HSET", "jobq:{q}:meta", "shape", "3 namespaced 1")
    assert.matches("format version 3", select(2, lab.q:enqueue("other")))
    assert.matches("format version 3", select(2, lab.client:worker({ queues = { "q" } }):run({ burst = true })))
    assert.equal(1, lab:redis("LLEN", "jobq:{q}:queue"))
  end)
end)
