-- What the dashboard says of jobs that wait, and how it promotes them.
local Dashboard = require("spec.support.dashboard")
local Lab = require("spec.support.lab")

local ERRORS = "?queue=q&view=errors"

describe("the dashboard", function()
  local lab = Lab.each(before_each, after_each)
  local site

  before_each(function()
    site = Dashboard.start(lab)
  end)

  local function back_off(name, message, count, backoff)
    for i = 1, count do
      assert(lab.q:enqueue(name, { why = message:format(i) }, { backoff = backoff or 600, dedup = false }))
    end
    lab:drain(function(args)
      return nil, args.why
    end)
  end

  it("shows a job's meta and options exactly", function()
    local options = { id = "a", meta = { trace = "<t>" }, backoff = { 5, 90.5 }, timeout = math.huge, priority = 3 }
    assert(lab.q:enqueue("job", {}, options))
    local shown = site:text("?queue=q&id=a")
    assert.matches('Meta { "trace": "<t>" }', shown, 1, true)
    assert.matches("backoff 5 s, 1 min 30.5 s .*priority 3 .*timeout no limit", shown)
  end)

  it("says why a job waits", function()
    local function assert_reason(id, reason)
      assert.matches(reason, site:text("?queue=q&id=" .. id), 1, true)
    end
    assert(lab.q:enqueue("job", {}, { id = "later", delay = 600 }))
    assert(lab.q:enqueue("new", {}, { id = "new" }))
    assert(lab.client:worker({ queues = { "q" } }):run({ burst = true }))
    lab:redis("HSET", "jobq:{q}:jobDetails:new", "jobq:run_at", "4000000000000000")
    lab:redis("ZADD", "jobq:{q}:delayed", "4000000000000000", "new")
    assert_reason("later", "enqueued for a later time")
    assert_reason("new", "No worker has a handler")
    assert.matches("q no handler", site:text(""))

    assert(lab.q:enqueue("job", {}, { id = "first", dedup = false }) and lab.q:enqueue("job", {}, { id = "second" }))
    assert_reason("second", "No worker serves its queue")
    assert(lab.q:configure({ concurrency = 1 }))
    lab:worker([[note("began", job.id) await("go")]])
    lab:await_notes("began")
    assert_reason("second", "at its concurrency of 1")
    assert(lab.q:enqueue("job", {}, { id = "first", dedup = false }))
    assert_reason("first", "Another copy of its id is running")
    assert(lab.q:pause())
    assert_reason("second", "Its queue is paused")
  end)

  it("shows the errors of delayed jobs, and promotes one", function()
    back_off("mail", "no answer %d", 2)
    assert.matches("mail .*no answer 1", site:text("?queue=q&state=delayed"))
    local id = lab.q:list("delayed")[1].id
    assert.matches("Attempt 1 of 3 failed", site:text("?queue=q&id=" .. id))
    local form = site:form("?queue=q&state=delayed", "promote")
    local late = site:form("?queue=q&id=" .. id, "promote")
    assert.matches(id .. " is due now", site:text(site:send(form)))
    assert.same({ "waiting", 1 }, { lab.q:get(id).state, lab.q:stats().delayed })
    assert.equal(409, site:request(late.to, late).status)
  end)

  it("promotes the jobs in backoff that it counted, and says which it skipped", function()
    assert(lab.q:configure({ partitions = 2 }))
    assert(lab.q:enqueue("job", {}, { delay = 100 }))
    back_off("charge", "refused order %d", 5)
    back_off("mail", "no answer", 2)
    assert.matches("In backoff .*order <%*> charge 5 .*no answer mail 2 ", site:text(ERRORS))
    local form = site:form(ERRORS, "promote_backoff")
    assert.matches("^Retry 5 jobs in backoff now", form.question)
    back_off("charge", "refused order %d", 3, 2000)
    assert.matches("Promoted 5 jobs. Skipped 3 that had not been counted", site:text(site:send(form)))
    assert.matches("Promoted 5 jobs", site:text(site:send(site:form(ERRORS, "promote_backoff", "Promote all"))))
    assert.same({ 10, 1 }, { lab.q:stats().waiting, lab.q:stats().delayed })
  end)

  it("shows a schedule's zone", function()
    assert(lab.q:schedule("nightly", { cron = "0 3 * * *", tz = "Europe/Berlin", name = "job" }))
    assert.matches("0 3 * * * Europe/Berlin", site:text("?view=schedules"), 1, true)
  end)

  it("shows a job that Redis cannot send whole", function()
    assert(lab.q:enqueue("job", { data = ("x"):rep(3 * 2 ^ 20) }, { id = "huge" }))
    lab:redis("CONFIG", "SET", "client-output-buffer-limit", "normal 1mb 0 0")
    assert.matches("huge job too large for Redis to send", site:text("?queue=q"))
    assert.matches("Arguments Not shown", site:text("?queue=q&id=huge"))
  end)
end)
