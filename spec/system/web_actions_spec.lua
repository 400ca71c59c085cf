-- The dashboard's buttons: each does what its page showed, once, and says what it did.
local Dashboard = require("spec.support.dashboard")
local Lab = require("spec.support.lab")
local Nginx = require("spec.support.nginx")

local ERRORS = "?queue=q&view=errors"

describe("a dashboard action", function()
  local lab = Lab.each(before_each, after_each)
  local site

  before_each(function()
    site = Dashboard.start(lab)
  end)

  local function bury(name, message, count)
    Dashboard.bury(lab, Dashboard.failures(name, message, count))
  end

  it("returns to its tab, with a notice that goes when it is no longer true", function()
    bury("job", "broken", 1)
    local paused = site:press("?queue=q&state=dead", "pause")
    assert.matches("q paused .* 1 job broken .*Paused q", site:text(paused))
    assert.matches("Resumed q", site:text(site:press(ERRORS, "resume")))
    assert.is_false(lab.q:stats().paused)
    assert.not_matches("Paused", site:text(paused))

    assert(lab.q:enqueue("job", nil, { id = "later", delay = 600 }))
    local cancelled = site:press("?queue=q&id=later", "cancel")
    assert.matches("No delayed jobs.*The job later was cancelled", site:text(cancelled))
  end)

  it("retries a job, and says that it has run once it has left no record", function()
    bury("job", "broken", 1)
    local retried = site:press("?queue=q&id=1", "retry")
    assert.matches("1 waiting .*The job 1 was put back", site:text(retried))
    lab:drain()
    assert.matches("This job has run.*The job 1 was retried, and has run", site:text(retried))
    assert.not_matches("put back", site:text(retried))
    assert.equal("?queue=q&state=dead", site:link(retried, "← q"))
  end)

  it("says that a cancelled job still runs, until it has stopped", function()
    assert(lab.q:enqueue("job", nil, { id = "slow", keep = 60 }))
    lab:worker([[note("began", job.id) await("go")]])
    lab:await_notes("began")
    local cancelled = site:press("?queue=q&id=slow", "cancel")
    assert.matches("slow was asked to stop, and is still running", site:text(cancelled))
    local shown = site:text("?queue=q&id=slow")
    assert.matches("slow stopping .*still running.* Attempts 1 ", shown)
    assert.falsy(shown:find("Ended") or shown:find("Cancel job") or shown:find("Other copies"))
    lab:release("go")
    lab:await_stat("running", 0)
    assert.matches("slow was cancelled", site:text(cancelled))
    assert.matches("slow cancelled", site:text("?queue=q&id=slow"))
  end)

  it("takes only the dead jobs that were counted, and says which it skipped", function()
    bury("charge", "refused order %d", 4)
    bury("mail", "refused order %d", 1)
    local form = site:form(ERRORS, "retry_dead")
    assert.matches("^Retry 4 dead jobs named charge", form.question)
    bury("charge", "refused order 9%d", 19)
    assert(lab.q:enqueue("charge", nil, { id = 1, delay = 600 }))
    assert(lab.q:retry(2))
    local said = "Retried 2 jobs. Skipped 19 that died after the list was shown, and 1 that had a live copy, "
      .. "and 1 that had been retried or removed already."
    assert.matches(said, site:text(site:send(form)), 1, true)
    assert.same({ 3, 21 }, { lab.q:stats().waiting, lab.q:stats().dead })
  end)

  it("deletes one group from its page, and retries all the others", function()
    bury("charge", "refused order %d", 3)
    bury("charge", "no answer", 2)
    bury("mail", "no answer", 1)
    local group = site:link(ERRORS, "<code[^>]*>refused")
    assert.matches("no answer charge 2 .*Deleted 3 jobs", site:text(site:press(group, "delete_dead")))
    assert.same({}, lab:keys("jobq:{q}:dead:[123]"))
    assert.matches("No dead job has this cause now", site:text(group))
    local form = site:form(ERRORS, "retry_dead", "Retry all")
    assert.equal("Retry 3 dead jobs?", form.question)
    assert.matches("No dead jobs.*Retried 3 jobs", site:text(site:send(form)))
  end)

  it("acts once and gives one answer, however often its form is sent", function()
    bury("job", "broken", 1)
    assert(lab.q:schedule("nightly", { cron = "0 3 1 1 *", name = "tidy" }))
    for action, target in pairs({ retry = "?queue=q&id=1", run_schedule = "?view=schedules" }) do
      local form, connections = site:form(target, action), {}
      form.headers["X-Role"] = "operator"
      for i = 1, 5 do
        connections[i] = Nginx.begin(site.nginx.port, "/admin/jobs/" .. form.to, form)
      end
      local answer = site:send(form)
      for _, connection in ipairs(connections) do
        assert.equal(answer, Nginx.finish(connection).headers.location)
      end
    end
    assert.equal(2, lab.q:stats().waiting)
  end)

  it("leaves alone a newer copy of the id that it was shown for", function()
    assert(lab.q:enqueue("job", nil, { id = 1, dedup = 0 }))
    local form = site:form("?queue=q&id=1", "cancel")
    lab:drain()
    assert(lab.q:enqueue("job", nil, { id = 1, dedup = 0 }))
    local response = site:request(form.to, form)
    assert.equal(409, response.status)
    assert.matches("Back.*has ended already", response.body)
    assert.equal("waiting", lab.q:get(1).state)
  end)

  it("runs a schedule now, with its arguments and options, and keeps its next tick", function()
    assert(lab.q:schedule("nightly", { cron = "0 3 1 1 *", name = "tidy", args = { n = 7 }, opts = { keep = 60 } }))
    local next_at = lab.q:schedules()[1].next_at
    local id = site:text(site:press("?view=schedules", "run_schedule")):match("nightly enqueued the job (%S+)")
    assert.same({ id }, lab:drain())
    assert.same({ "tidy", { n = 7 }, "done" }, { lab.q:get(id).name, lab.q:get(id).args, lab.q:get(id).state })
    assert.equal(next_at, lab.q:schedules()[1].next_at)

    assert(lab.q:configure({ max_waiting = 1 }) and lab.q:enqueue("job"))
    local form = site:form("?view=schedules", "run_schedule")
    assert.equal(303, site:request(form.to, form).status)
    assert.equal(2, lab.q:stats().waiting)
    form = site:form("?view=schedules", "run_schedule")
    assert(lab.q:unschedule("nightly"))
    assert.equal(404, site:request(form.to, form).status)
  end)
end)
