-- Rule A: "duplicate" means that the work will be done, or has just been.
local Lab = require("spec.support.lab")
local jobq = require("jobq")

local HOUR, DAY = 3600, 86400

describe("a request", function()
  local lab = Lab.each_with_clock(before_each, after_each)

  local function send(name, args, options)
    local id, status, code = lab.q:enqueue(name, args, options)
    return code or status, id
  end

  local function names_run()
    local names = {}
    lab:drain(function(_, job)
      table.insert(names, job.name)
    end)
    return table.concat(names, " ")
  end

  it("is not swallowed by a copy that has expired", function()
    for _, dedup in ipairs({ 0.1, 10, math.huge }) do
      send("job", { dedup = dedup }, { expires = 0.5, dedup = dedup })
      lab.clock:step(0.8)
      assert.equal("queued", (send("job", { dedup = dedup }, { expires = 60, dedup = dedup })))
      assert.equal("job", names_run())
    end
    assert.equal(3, lab.q:stats().totals.expired)
  end)

  it("is not swallowed by a copy whose retry is due after its deadline", function()
    send("job", {}, { deadline = 60, backoff = HOUR })
    lab:drain(error)
    assert.equal("queued", (send("job")))
    assert.equal("job", names_run())
  end)

  it("follows a blocked parent that is past its deadline, whose children a worker cancels", function()
    local options = { id = "p", deadline = 60, dedup = 0, unique_until = "finished" }
    assert(lab.q:enqueue("parent", {}, options))
    lab:drain(function(_, job)
      job:await("child", { { "child", {}, { queue = "other" } } })
    end)
    lab.clock:step(61)
    assert.same({ "p", "queued" }, { lab.q:enqueue("parent", {}, options) })
    assert.same({ "p" }, lab:drain())
    assert.same({ 1, 1 }, { lab.q:stats().totals.expired, lab.client:queue("other"):stats().totals.cancelled })
  end)

  it("is not swallowed in a test's client by a copy that is due after its deadline", function()
    local queue = require("jobq.testing").client():queue("q")
    assert(queue:enqueue("job", {}, { id = "a", delay = 60, deadline = 30 }))
    assert.same({ "a", "queued" }, { queue:enqueue("job", {}, { id = "a" }) })
  end)

  it("is not swallowed by a follow-up that has expired", function()
    send("job", {}, { dedup = 0 })
    local statuses = {}
    lab:drain(function()
      if not statuses[1] then
        statuses[1] = send("job", {}, { expires = 0.5, dedup = 0 })
        lab.clock:step(1)
        statuses[2] = send("job")
      end
    end)
    assert.same({ "queued", "queued", 2 }, { statuses[1], statuses[2], lab.q:stats().totals.done })
  end)

  it("for another time is another job, unless it has an id", function()
    local at = math.floor(lab:now()) + HOUR
    for _, options in ipairs({ { delay = DAY }, { delay = 7 * DAY }, { at = at }, { at = at + 1 }, {} }) do
      assert.same({ "queued", (lab.q:id("remind", { user = 1 }, options)) }, { send("remind", { user = 1 }, options) })
      assert.equal("duplicate", (send("remind", { user = 1 }, options)))
    end
    assert.equal("duplicate", (send("remind", { user = 1 }, { delay = 0 })))
    assert.equal("queued", (send("remind", {}, { id = "r", delay = DAY })))
    assert.equal("duplicate", (send("remind", {}, { id = "r" })))
  end)

  describe("in an ordered group", function()
    before_each(function()
      assert(lab.q:configure({ ordered = true }))
    end)

    it("merges only with the latest", function()
      local statuses, ids = {}, {}
      for i, name in ipairs({ "on", "off", "on", "on", "off" }) do
        statuses[i], ids[i] = send(name, {}, { group = "lamp" })
      end
      assert.same({ "queued", "queued", "queued", "duplicate", "queued" }, statuses)
      assert.same({ "on", ids[3] }, { lab.q:get(ids[3]).name, ids[4] })
      assert.are_not.equal(ids[1], ids[3])
      assert.equal("on off on off", names_run())
    end)

    it("does so in one bulk call too", function()
      local jobs = {}
      for i, name in ipairs({ "on", "on", "off", "on", "on" }) do
        jobs[i] = { name, {}, { group = "lamp" } }
      end
      local ids, statuses = assert(lab.q:enqueue_many(jobs))
      assert.same({ "queued", "duplicate", "queued", "queued", "duplicate" }, statuses)
      assert.same(ids, { ids[1], ids[1], ids[3], ids[4], ids[4] })
      assert.same({ ids[1], ids[3], ids[4] }, lab:drain())
    end)

    it("does so when each has run before the next comes", function()
      local ran = {}
      for i, name in ipairs({ "on", "on", "off", "on", "on" }) do
        send(name, {}, { group = "lamp" })
        ran[i] = names_run()
      end
      assert.same({ "on", "", "off", "on", "" }, ran)
      send("off", {}, { group = "lamp", id = "by hand" })
      assert.equal("off", names_run())
      assert.equal("queued", (send("on", {}, { group = "lamp" })))
    end)

    it("merges as elsewhere if it asks for that", function()
      for _, name in ipairs({ "on", "off", "on" }) do
        send(name, {}, { group = "lamp", dedup = 60 })
      end
      assert.equal("on off", names_run())
    end)
  end)

  it("that replaces moves the start, either way", function()
    local at = math.floor(lab:now()) + HOUR
    for _, time in ipairs({ at, at + HOUR, at - 60 }) do
      send("job", {}, { id = "j", replace = true, at = time })
      assert.near(time, lab.q:get("j").run_at, 0.001)
    end
    send("job", { v = 2 }, { id = "j", replace = true })
    assert.near(at - 60, lab.q:get("j").run_at, 0.001)
    send("job", { v = 2 }, { id = "j", replace = true, delay = 0 })
    assert.same({ "j" }, lab:drain())
  end)

  it("that mends the arguments of a job in backoff runs now, with all its attempts", function()
    send("job", { to = "bad" }, { id = "j", backoff = HOUR })
    lab:drain(error)
    assert.equal("replaced", (send("job", { to = "bad" }, { id = "j", replace = true })))
    assert.same({ "backoff", 1 }, { lab.q:get("j").reason, lab.q:get("j").attempt })
    assert.equal("replaced", (send("job", { to = "good" }, { id = "j", replace = true })))
    assert.same({ "waiting", 0 }, { lab.q:get("j").state, lab.q:get("j").attempt, lab.q:get("j").error })
    assert.same({ "j" }, lab:drain())
  end)

  it("that gives the failed head of an ordered group other arguments and a later start frees the group", function()
    assert(lab.q:configure({ ordered = true }))
    send("job", { v = 1 }, { id = "head", group = "g", backoff = HOUR })
    send("job", {}, { id = "next", group = "g" })
    lab:drain(error)
    send("job", { v = 2 }, { id = "head", group = "g", replace = true, delay = HOUR })
    assert.same({ "next" }, lab:drain())
  end)

  it("with an endless marker is a duplicate of a job that has charged and died, until that is forgotten", function()
    local charges = 0
    local function pay(_, job)
      job:step("charge", function()
        charges = charges + 1
      end)
      return jobq.fatal("no receipt")
    end
    local _, id = send("pay", {}, { dedup = math.huge })
    lab:drain(pay)
    assert.equal("duplicate", (send("pay", {}, { dedup = math.huge })))
    assert(lab.q:delete(id))
    assert.equal("duplicate", (send("pay", {}, { dedup = math.huge })))
    lab:drain(pay)
    assert.equal(1, charges)
    assert(lab.q:forget(id))
    assert.equal("queued", (send("pay", {}, { dedup = math.huge })))
  end)

  it("with an endless marker is a duplicate of a job that was put off, replaced and cancelled", function()
    send("job", { v = 1 }, { id = "j", dedup = math.huge })
    send("job", { v = 2 }, { id = "j", replace = true })
    lab:drain(function()
      return jobq.later(HOUR)
    end)
    assert(lab.q:cancel("j"))
    assert.equal("duplicate", (send("job", {}, { id = "j" })))
  end)

  it("has an idempotency key of its own, which its runs share", function()
    local keys = {}
    local function pay(_, job)
      table.insert(keys, job.idempotency_key)
      return job.attempt > 1, "declined"
    end
    for _ = 1, 2 do
      send("pay", { amount = 5 }, { backoff = 0 })
      lab:drain(pay)
      lab.clock:step(60)
    end
    assert.same({ keys[1], keys[1], keys[3], keys[3] }, keys)
    assert.are_not.equal(keys[1], keys[3])
    assert.matches("^" .. ("%x"):rep(32) .. "$", keys[1])
  end)

  it("keeps that key through q:retry and an equal replace, and not through other arguments", function()
    local keys = {}
    local function fail(_, job)
      table.insert(keys, job.idempotency_key)
      return #keys == 1 and jobq.fatal("no") or jobq.retry("no", HOUR)
    end
    send("pay", { amount = 5 }, { id = "p" })
    lab:drain(fail)
    assert(lab.q:retry("p"))
    send("pay", { amount = 5 }, { id = "p", replace = true })
    lab:drain(fail)
    send("pay", { amount = 6 }, { id = "p", replace = true })
    lab:drain(fail)
    assert.same({ 3, true, false }, { #keys, keys[1] == keys[2], keys[2] == keys[3] })
  end)
end)
