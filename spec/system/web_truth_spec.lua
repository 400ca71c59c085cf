-- Cases in which a page could mislead, or hide what an operator needs.
local Dashboard = require("spec.support.dashboard")
local Lab = require("spec.support.lab")
local jobq = require("jobq")
local workflows = require("spec.support.workflows")

local ERRORS = "?queue=q&view=errors"

describe("the dashboard", function()
  local lab = Lab.each_with_clock(before_each, after_each)
  local site

  before_each(function()
    site = Dashboard.start(lab)
  end)

  local function drain(name, handler)
    assert(lab.client:worker({ queues = { name } }):handle("*", handler or os.time):run({ burst = true }))
  end

  local function readouts(chart)
    return site:page(""):match('id="' .. chart .. '" data%-readouts="([^"]*)"')
  end

  it("shows the rise of a queue whose worker was down, beside one that is worked", function()
    assert(lab.client:queue("worked"):enqueue("job") and lab.q:enqueue("job"))
    drain("q", function() end)
    for minute = 1, 4 do
      drain("worked", function() end)
      assert(lab.q:enqueue_many(Lab.numbered(100, { dedup = false })))
      lab.clock:step(minute < 4 and 60 or 1)
    end
    assert.matches("about [12]%d%d\n[^\n]*about [23]%d%d\n.*: 400$", readouts("depth"))
    assert.matches('class="line estimate waiting"', site:page(""))
  end)

  it("adds no peaks that came one after another, and counts what was queued since the last sample", function()
    lab.clock:step(61 - lab:now() % 60)
    for _, name in ipairs({ "a", "b" }) do
      assert(lab.client:queue(name):enqueue_many(Lab.numbered(500)))
      drain(name, function() end)
    end
    assert.matches("1,000 queued 1,000 done .*peak 500 ", site:text(""))
    lab.clock:step(300)
    assert.matches("1,000 queued 1,000 done .*peak 500 ", site:text(""))
  end)

  it("keeps the chosen span in its links, and gives a chart clock times", function()
    assert(lab.q:enqueue("job"))
    assert.matches("span=day", site:link(site:link(site:link("?span=day", "q<"), "dead "), "Queues"))
    assert.matches("%d%d:%d%d %d%d:%d%d %d%d:%d%d UTC", site:text(""))
  end)

  it("calls a concurrent worker stuck when one handler has frozen it, and warns on its queue", function()
    assert(lab.q:enqueue("job", {}, { id = "waits" }))
    lab:worker(
      'if job.id == "waits" then note("began", 1) jobq.sleep(600) end os.execute("sleep 5")',
      { concurrency = 20 }
    )
    lab:await_notes("began", 1)
    assert(lab.q:enqueue("job", {}, { id = "freezes", timeout = 0.1 }))
    Lab.eventually(function()
      return site:text("?view=workers"):find(" stuck .* freezes .* waits "), site:text("?view=workers")
    end)
    assert.matches("q all stuck", site:text(""))
  end)

  it("finds jobs in backoff behind many reminders, and promotes them once from two tabs", function()
    assert(lab.q:enqueue_many(Lab.numbered(1200, { delay = 100 })))
    assert(lab.q:enqueue_many(Lab.numbered(200, { backoff = { 900, 600 }, attempts = 9 })))
    lab:drain(error)
    assert.matches("In backoff .* job 200 ", site:text(ERRORS))
    local first, second = site:form(ERRORS, "promote_backoff"), site:form(ERRORS, "promote_backoff")
    assert.matches("Promoted 200 jobs. $", site:text(site:send(first)))
    lab:drain(error)
    assert.matches("Promoted 0 jobs. Skipped 200 that failed after the list was shown. $", site:text(site:send(second)))
  end)

  it("lists the variants of a cause, and retries one, or all causes of a name", function()
    Dashboard.bury(lab, Dashboard.failures("charge", 'order 100%d: {"error":"card_declined"}', 3))
    Dashboard.bury(lab, { { "charge", 'order 7: {"error":"rate_limit"}', id = "r" } })
    Dashboard.bury(lab, { { "mail", "451 later", id = "a" }, { "mail", "550 later", id = "b" } })
    Dashboard.bury(lab, { { "ship", "no Elm Street", id = "c" }, { "ship", "no Oak Street", id = "d" } })
    assert.matches("It has variants.* charge 4 .*It has variants.* mail 2 ", site:text(ERRORS))
    local cause = site:link(ERRORS, '<code class="error">order')
    assert.matches("card_declined.} 3 .*rate_limit.} 1 ", site:text(cause))
    assert.matches("Retried 3 jobs", site:text(site:send(site:form(cause, "retry_dead", nil, "variant="))))
    assert.matches("Retried 2 jobs", site:text(site:send(site:form(ERRORS, "retry_dead", nil, "name=ship"))))
    assert.same({ "dead", "waiting", 3 }, { lab.q:get("r").state, lab.q:get("c").state, lab.q:stats().dead })
  end)

  it("lists running jobs by their time, shows one as stopping, and counts its attempt", function()
    lab:worker('note("began", job.id) while not os.rename(DIR .. "/go", DIR .. "/go") do jobq.sleep(0.01) end', {
      concurrency = 30,
      lease = 600,
    })
    for n = 1, 25 do
      assert(lab.q:enqueue("job", {}, { id = 100 - n, keep = 600 }))
      lab:await_notes("began", n)
    end
    lab.clock:step(5)
    assert(lab.q:cancel(98))
    local running = site:text("?queue=q&state=running")
    assert.matches("99 job .* 98 stopping job .* 75 job ", running)
    assert.same({ 25, nil }, { select(2, running:gsub(" %d+ s ", "")), running:find("Next") })
    assert.matches("98 stopping", site:text("?queue=q&state=cancelled"))
    lab:release("go")
    lab:await_stat("running", 0)
    assert.matches("98 cancelled .*Attempts 1 ", site:text("?queue=q&id=98"))
  end)

  it("puts the queues in trouble first, and shows blocked jobs and stopped groups", function()
    for n = 10, 66 do
      assert(lab.client:queue("shop" .. n):enqueue("job", {}, { delay = n < 66 and 600 or nil }))
    end
    assert(lab.q:configure({ ordered = true }) and lab.q:group("off"):pause())
    assert(lab.q:enqueue("job", {}, { group = "held" }) and lab.q:enqueue("job", {}, { group = "fine", delay = 600 }))
    lab:drain(function(_, job)
      job:receive("wait", "go")
    end)
    assert.matches("Blocked 1 .*Workers shop66 no worker .* q 1 group paused 1 group held up ", site:text(""))
    local paused, held =
      site:text(site:link("", "<span[^>]*>1 group p")), site:text(site:link("", "<span[^>]*>1 group h"))
    assert.same({ "off", "held" }, { paused:match("At its head (%a+)"), held:match("At its head (%a+)") })
    assert.same({}, { paused:find("fine"), held:find("fine") })
    assert.matches("At its head fine ", site:text("?queue=q&view=groups&filter=+fine+"))
    assert.matches("Waits for Since .* signal go ", site:text("?queue=q&state=blocked"))
    assert(lab.q:group("off"):resume() and lab.q:purge("blocked"))
    assert.same({}, lab:keys("*:group_[ph][ae][ul]*"))
  end)

  it("counts a delayed job that is due as work for which a queue lacks a worker", function()
    for n = 10, 40 do -- They take more than a page.
      assert(lab.client:queue("calm" .. n):enqueue("job", {}, { delay = 600 }))
    end
    assert(lab.client:queue("stalled"):enqueue("job", {}, { delay = 0.001 }))
    lab:await_stat("waiting", 1, lab.client:queue("stalled"))
    assert.matches("Workers stalled no worker .* calm10 ", site:text(""))
  end)

  it("keeps both ends of a long name, and shows a schedule's time in its zone", function()
    local key = "customer:" .. ("x"):rep(100) .. "-staging"
    assert(lab.q:schedule(key, { cron = "30 9 * * *", tz = "Asia/Tokyo", name = "job" }))
    assert.matches("customer:x+…x+%-staging .* 00:30:00 UTC .* 09:30 in its zone", site:text("?view=schedules"))
    assert.matches(' title="' .. key .. '"', site:page("?view=schedules"), 1, true)
  end)

  it("tells a job's story in order, and sends it the signal that it waits for", function()
    local handlers = {
      job = function(_, job)
        job:step("reserve", function()
          return { seat = 7 }
        end)
        job:undo("release", { "free" })
        job:step("charge", function()
          assert(job.attempt > 1, "declined")
        end)
        return (job:receive("approval", { "yes\255", "no" }))
      end,
    }
    assert(lab.q:enqueue("job", {}, { id = "j", backoff = 0, keep = 600 }))
    workflows.burst(lab, handlers)
    local story = 'enqueued .*reserve step done .*{"seat":7} release undo registered .*Attempt 1 run failed .*declined '
    assert.matches(
      story .. "in the step charge .*charge step done .*approval receive waiting",
      site:text("?queue=q&id=j")
    )
    for _, case in ipairs({ { "nonsense", 400 }, { "1", 409, "other" }, { "false", 303 } }) do
      local form = site:form("?queue=q&id=j", "signal")
      form.body = form.body .. "&signal=" .. (case[3] or "yes%25FF") .. "&value=" .. case[1]
      assert.equal(case[2], site:request(form.to, form).status)
    end
    workflows.burst(lab, handlers)
    assert.same({ "done", false }, { lab.q:get("j").state, (lab.q:checkpoint("j", "approval")) })
  end)

  it("shows a steady few of many live children", function()
    assert(lab.q:enqueue("job", {}, { id = "p" }))
    lab:drain(function(_, job)
      job:await("all", workflows.children("page", 20, { queue = "other" }))
    end)
    assert.matches(":1 page .*:2 page .*:3 page .*:4 page .*:5 page other waiting These", site:text("?queue=q&id=p"))
  end)

  it("cancels all of a tag's jobs, having asked", function()
    for _, name in ipairs({ "q", "other" }) do
      assert(lab.client:queue(name):enqueue_many(Lab.numbered(20, { tags = { "user:1" } })))
    end
    local form = site:form("?tag=user:1", "cancel_tagged")
    assert.matches("^Cancel every live job with the tag user:1", form.question)
    assert.matches("No job has this tag.*Cancelled 40 jobs with the tag user:1", site:text(site:send(form)))
  end)

  it("has pages of limiters and of job names, where users' text stays text", function()
    local hosts = lab.client:limiter("host", { rate = { 1, 600 } })
    assert(lab.q:enqueue_many({ { "<b>call", { n = 1 } }, { "<b>call", { n = 2 } } }))
    drain("q", function(_, job)
      job:acquire({ hosts, "<i>key" })
      return jobq.fatal("no")
    end)
    assert.matches("host 0 1 1 1 .*host <i>key 0 1", site:text("?view=limiters"))
    assert.matches("<b>call 2 1 50 %% ", site:text("?queue=q&view=names"))
    assert.not_matches("<[bi]>[ck]", site:page("?view=limiters") .. site:page("?queue=q&view=names"))
  end)
end)
