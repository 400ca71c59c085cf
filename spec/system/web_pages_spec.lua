-- What the dashboard's pages say about a queue in trouble, and how they write values.
local Dashboard = require("spec.support.dashboard")
local Lab = require("spec.support.lab")
local json = require("jobq.util.json")

local ERRORS = "?queue=q&view=errors"

describe("a dashboard page", function()
  local lab = Lab.each(before_each, after_each)
  local site

  before_each(function()
    site = Dashboard.start(lab)
  end)

  local function bury(name, message, count)
    Dashboard.bury(lab, Dashboard.failures(name, message, count))
  end

  local function await(target, pattern)
    Lab.eventually(function()
      return site:text(target):find(pattern), site:text(target)
    end)
  end

  it("groups dead jobs by cause, and lists a group's jobs and messages", function()
    bury("charge", "payment gateway refused order %d", 30)
    bury("mail", "550 mailbox unavailable: <user%d@example.com>", 8)
    assert.matches("refused order <%*> charge 30 .* <%*> mailbox unavailable: <<%*>> mail 8 ", site:text(ERRORS))
    assert.equal(2, select(2, site:page(ERRORS):gsub("<tr data", "")))
    local group = site:link(ERRORS, "<code[^>]*>payment")
    assert.matches("30 dead jobs named charge .* 30 payment gateway refused order 30 .*1–25 of 30", site:text(group))
    assert.matches("refused order 1 .*26–30 of 30", site:text(site:link(group, "Next")))
  end)

  it("pages the groups, and tells long errors apart", function()
    local jobs = {}
    for i = 1, 26 do
      jobs[i] = { "job", ("long "):rep(100) .. "cause-" .. string.char(96 + i) .. (" tail"):rep(100) }
    end
    Dashboard.bury(lab, jobs)
    for _, target in ipairs({ ERRORS, "?queue=q&state=dead" }) do
      assert.matches("cause%-z.*cause%-y.*1–25 of 26", site:text(target))
    end
    assert.matches("26–26 of 26", site:text(site:link(ERRORS, "Next")))
  end)

  it("says when it has not counted every dead job", function()
    assert(lab.q:enqueue_many(Lab.numbered(2100, { attempts = 1 })))
    lab:drain(function(args)
      return nil, "no order " .. args.n
    end)
    assert.matches("job 2,0%d%d .*Only the newest 2,0%d%d of 2,100", site:text(ERRORS))
    assert.matches("job 2,100 ", site:text(site:link(ERRORS, "Count them all")))
    assert.matches("Retried 2,0%d%d jobs. Skipped %d+ that had not been", site:text(site:press(ERRORS, "retry_dead")))
  end)

  it("opens the copy that was clicked, and names the others", function()
    Dashboard.bury(lab, { { "job", "broken", id = "x" } })
    assert(lab.q:enqueue("job", { copy = 2 }, { id = "x", dedup = 0 }))
    lab:worker([[job:progress({ done = 1, total = 4 }) note("began", job.id) await("go")]])
    lab:await_notes("began")
    assert(lab.q:enqueue("job", { copy = 3 }, { id = "x", dedup = 0 }))
    local dead = site:text(site:link("?queue=q&state=dead", "x<"))
    assert.matches("x dead .*Other copies of this id: waiting , running .*stack traceback", dead)
    assert.matches(
      'x running .* waiting , dead .*25 %%.*"copy": 2',
      site:text(site:link("?queue=q&state=running", "x<"))
    )
    assert.matches('x waiting .*"copy": 3', site:text("?queue=q&id=x"))
  end)

  it("goes back through a list's pages, with a position", function()
    assert(lab.q:enqueue_many(Lab.numbered(60)))
    local second = site:link("?queue=q", "Next")
    local third = site:link(second, "Next")
    assert.matches("51–60 of 60", site:text(third))
    assert.is_nil(site:link(third, "Next"))
    assert.equal(second, site:link(third, "← Previous"))
    assert.equal("?queue=q", site:link(second, "← Previous"))
  end)

  it("pages and filters the queues, and finds jobs and schedules in all of them", function()
    for i = 1, 30 do
      assert(lab.client:queue("shop" .. i + 10):enqueue("job", nil, { id = i }))
    end
    assert(lab.client:queue("shop40"):schedule("nightly", { every = 86400, name = "tidy" }))
    assert.matches("cover the 25 queues below, of 30.*shop35 .*1–25 of 30", site:text(""))
    assert.matches("Waiting 5 .*shop40", site:text(site:link("", "Next")))
    assert.matches("Waiting 1 .*shop40", site:text("?filter=+Shop4"))
    for _ = 1, 2 do -- The first time, Redis does not have the scripts yet.
      assert.equal("?id=30&queue=shop40", site:request("?id=30").headers.location)
      assert.matches("nightly shop40", site:text("?view=schedules"))
    end
  end)

  it("finds a job in any state among several queues", function()
    assert(lab.client:queue("other"):enqueue("job"))
    assert(lab.q:enqueue("job", nil, { id = "done", keep = 60 }))
    lab:drain()
    Dashboard.bury(lab, { { "job", "broken", id = "dead" } })
    assert(lab.q:enqueue("job", nil, { id = "delayed", delay = 600 }) and lab.q:enqueue("job", nil, { id = "running" }))
    lab:worker([[await("go")]])
    lab:await_stat("running", 1)
    for _, state in ipairs({ "done", "dead", "delayed", "running" }) do
      assert.matches(state .. " " .. state, site:text(site:request("?id=" .. state).headers.location))
    end
  end)

  it("does not say that there is no such job when a queue could not be read", function()
    assert(lab:connect({ layout = "plain" }):queue("other"):enqueue("job", nil, { id = "x" }))
    local shown = site:text("?id=x", 503)
    assert.matches("1 queue could not be read. other: .*layout", shown)
    assert.not_matches("No job has this id", shown)
    assert.matches("1 queue could not be read", site:text("?view=schedules"))
  end)

  it("warns of an overdue schedule", function()
    assert(lab.q:schedule("nightly", { every = 86400, name = "tidy" }))
    assert.not_matches("overdue", site:text(""))
    lab:redis("ZADD", "jobq:{q}:ticks", ("%.0f"):format((lab:now() - 600) * 1e6), "nightly")
    assert.matches("q overdue", site:text(""))
    assert.matches("A schedule is 10 min overdue", site:text("?queue=q"))
    assert.matches("nightly overdue", site:text("?view=schedules"))
  end)

  it("warns when every worker is stuck, and shows a running job's worker and time", function()
    local fifo = lab:path()
    lab:shell("mkfifo " .. fifo)
    assert(lab.q:enqueue("slow") and lab.q:enqueue("hang", nil, { timeout = 0.1, priority = -1 }))
    local worker = lab:worker(([[if job.name == "slow" then await("go") else io.open(%q) end]]):format(fifo))
    await("?queue=q&state=running", ":" .. worker.pid .. " %d+ m?s ")
    lab:release("go")
    await("", "q all stuck")
    assert.matches(worker.pid .. " stuck", site:text("?view=workers"))
    lab:redis("FLUSHALL")
    await("?view=workers", worker.pid .. " stuck")
  end)

  it("writes settings exactly, and times with their date", function()
    assert(lab.q:configure({ rate = { 100, 630 } }))
    assert(lab.q:schedule("a", { every = 45000, name = "tidy", args = { x = 2.0 } }))
    assert(lab.q:schedule("b", { every = 1.5, name = "tidy" }))
    assert.matches("rate 100 per 10 min 30 s", site:text("?queue=q"))
    local shown = site:text("?view=schedules")
    assert.matches('every 12 h 30 min tidy {"x":2.0} .*every 1.5 s tidy', shown)
    assert.matches(os.date("!%Y-%m-%d %H:%M:%S UTC", math.floor(lab.q:schedules()[1].next_at)), shown, 1, true)
  end)

  it("cuts a long list and not the fields beside it, and links to the whole", function()
    local args = { items = {}, text = ("x"):rep(100000), a = 1, b = 1.0, c = { 2.0, 3 }, d = "four", y = true, z = 0.5 }
    for i = 1, 3000 do
      args.items[i] = { sku = "item " .. i }
    end
    assert(lab.q:enqueue("job", args, { id = 1 }))
    local fields = '"a": 1, "b": 1.0, "c": %[ 2.0, 3 %], "d": "four", .*… 2,900 more.*"y": true, "z": 0.5'
    assert.matches(fields, site:text("?queue=q&id=1"))
    assert.matches('{"a":1,"b":1.0,', site:text("?queue=q"))
    assert.same(args, json.decode(site:page(site:link("?queue=q&id=1", "Open the whole"))))
    assert.equal("number", site.nginx:run("return type(q:get(1).args.b)"))
  end)

  it("draws a bar only for a progress of so many of a total, and calls only all of them complete", function()
    for expected, progress in pairs({
      ["</progress>0 of 5, 0 %<"] = { done = 0, total = 5 },
      ["</progress>29 of 100, 29 %<"] = { 29, 100 },
      ["</progress>99999 of 100000, 99.9 %<"] = { done = 99999, total = 100000 },
      ["</progress>5 of 5, 100 %<"] = { done = 5, total = 5 },
      ['Progress</h2><pre class="card">1<'] = 1,
      ['Progress</h2><pre class="card">{'] = { done = 6, total = 5 },
    }) do
      local id, page = assert(lab.q:enqueue("job", { progress = progress })), nil
      lab:drain(function(_, job)
        assert(job:progress(progress))
        page = site:page("?queue=q&id=" .. id)
      end)
      assert.matches(expected, page, 1, true)
    end
  end)
end)
