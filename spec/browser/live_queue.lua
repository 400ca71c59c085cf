-- The dashboard on a queue that is being worked, and through outages. Run by spec/browser/run.
local Browser = require("spec.browser.browser")
local Lab = require("spec.support.lab")
local servers = require("spec.support.servers")

local HANDLER = [[
  if args.why then error(args.why, 0) elseif args.gate then await(args.gate) else core.sleep(0.02) end
]]
local PRODUCER = [[
  local q = jobq.new({ url = URL }):queue("q")
  while true do q:enqueue("tick", nil, { dedup = false }) core.sleep(0.05) end
]]

describe("in a browser, on a live queue", function()
  local lab = Lab.each(before_each, after_each, true)
  local browser, worker, producer

  before_each(function()
    lab:use(servers.server(lab))
    worker, producer = lab:worker(HANDLER), lab:lua(PRODUCER)
    Lab.eventually(function()
      return lab.q:stats().totals.done > 0
    end)
    browser = Browser.start(lab)
    browser:emulate(1200, 900)
  end)

  local function kill(name, message, count)
    local dead = lab.q:stats().dead
    for i = 1, count do
      assert(lab.q:enqueue(name, { why = message:format(dead + i) }, { id = name .. dead + i, attempts = 1 }))
    end
    lab:await_stat("dead", dead + count)
  end

  local function await_empty(selector)
    Lab.eventually(function()
      return browser:text(selector) == "", browser:text(selector)
    end)
  end

  it("rows stay under the pointer while their counts go on, and a retry takes what it asked about", function()
    kill("mail", "no mailbox %d", 3)
    kill("charge", "refused order %d", 1)
    browser:open("?queue=q&view=errors")
    local button = "tbody tr:nth-child(2) button[value=retry_dead]"
    browser:point(button)
    kill("charge", "refused order %d", 4)
    browser:await("td.number", "3,5")
    browser:await("#paused", "Paused")
    browser:click(button)
    assert.matches("^Retry 5 dead jobs named charge", browser:ask("GET", "/alert/text"))
    kill("charge", "refused order %d", 19)
    browser:post("/alert/accept")
    browser:await("#notice", "Retried 5 jobs. Skipped 19 that died after")
    assert.equal(5, lab.q:stats().totals.retried)
    browser:point()
    browser:await("td.number", "24,3")
    await_empty("#paused")
    assert.equal("", browser:errors())
  end)

  for _, how in ipairs({ "pointer", "focus" }) do
    it(("Next follows the last row that is shown while the %s holds the list"):format(how), function()
      local slow = lab.client:queue("slow")
      for n = 1, 100 do
        assert(slow:enqueue("job", {}, { id = "job" .. n }))
      end
      browser:open("?queue=slow")
      if how == "pointer" then
        browser:point("#list tbody tr")
      else
        browser:script("document.querySelector('#list a').focus({ focusVisible: true })")
      end
      assert(lab.client:worker({ queues = { "slow" } }):handle("job", function() end):run({ max_jobs = 6 }))
      browser:await("#paused", "Paused")
      browser:open(browser:script("return document.querySelector('#pager span:last-child a').search"))
      assert.equal("job26", browser:text("#list tbody tr:first-child .id"))
    end)
  end

  it("a chart has a readout under the pointer, which outlasts a renewal", function()
    browser:open("?queue=q")
    browser:point("#throughput svg")
    browser:await("#throughput output", " UTC: ")
    local updated = browser:text("#updated")
    Lab.eventually(function()
      return browser:text("#updated") ~= updated
    end)
    assert.matches("^%d%d:%d%d UTC: no sample,,$", browser:text("output"))
  end)

  it("a job's log is live, and a signal that is being typed outlasts that", function()
    local waits = lab.client:queue("waits")
    assert(waits:enqueue("job", {}, { id = "j", keep = 600 }))
    lab:worker([[job:log("asking") job:log(job:receive("answer", "approval").by)]], { queues = { "waits" } })
    browser:open("?queue=waits&id=j")
    browser:await(".log", "asking")
    browser:act("#signal input[name=value]", "value", { text = '{"by": "<b>ann"}' })
    local updated = browser:text("#updated")
    Lab.eventually(function()
      return browser:text("#updated") ~= updated
    end)
    browser:click("button[value=signal]")
    browser:post("/alert/accept")
    browser:await(".log", "<b>ann")
    assert.equal("", browser:errors())
  end)

  it("a double click acts once, with or without latency, and a notice moves nothing", function()
    kill("job", "broken %d", 4)
    assert(lab.q:pause())
    local top = "return document.getElementById('job').offsetTop"
    browser:devtools("Network.enable", { maxPostDataSize = 1 })
    for i, case in ipairs({ { 60, 0 }, { 300, 0 }, { 60, 150 }, { 300, 150 } }) do
      local conditions = { offline = false, latency = case[2], downloadThroughput = -1, uploadThroughput = -1 }
      browser:devtools("Network.emulateNetworkConditions", conditions)
      browser:open("?queue=q&id=job" .. i)
      local before = browser:script(top)
      browser:point("button[value=retry]", case[1])
      browser:await("#notice", ("The job job%d was put back"):format(i))
      assert.same({ i, "waiting" }, { lab.q:stats().totals.retried, lab.q:get("job" .. i).state })
      assert.equal(before, browser:script(top))
    end
    assert(lab.q:resume())
    browser:await("h1 .badge", "dead")
    await_empty("#notice")
  end)

  it("a button does nothing while its page is still loading", function()
    assert(lab.q:pause() and lab.q:enqueue("job", {}, { id = "j" }))
    -- The first change of state comes when the body has been read, and always before deferred scripts run.
    browser:devtools("Page.addScriptToEvaluateOnNewDocument", {
      source = [[
        document.addEventListener("readystatechange", () => {
          document.querySelector("button[value=cancel]").click();
          window.pressedWhile = document.readyState;
        }, { once: true });
      ]],
    })
    browser:open("?queue=q&id=j")
    assert.same({ "interactive", false }, browser:script("return [window.pressedWhile, submitted]"))
    assert.equal("waiting", lab.q:get("j").state)
  end)

  it("jobs in backoff show their errors, and are promoted singly and by cause", function()
    for i = 1, 4 do
      assert(lab.q:enqueue("charge", { why = "refused order " .. i }, { id = i, attempts = 2, backoff = 600 * i }))
    end
    lab:await_stat("delayed", 4)
    browser:open("?queue=q&state=delayed")
    browser:await("#list", "refused order 4")
    browser:click("button[value=promote]")
    browser:post("/alert/accept")
    lab:await_stat("dead", 1)
    browser:await("#tabs [aria-current=page]", "delayed 3")
    browser:click("#tabs a[href$=errors]")
    browser:await("#backoff td.number", "3")
    browser:click("#backoff button")
    assert.matches("^Retry 3 jobs in backoff now", browser:ask("GET", "/alert/text"))
    browser:post("/alert/accept")
    browser:await("#notice", "Promoted 3 jobs")
    browser:await("#list td.number", "4")
    assert.equal("", browser:errors())
  end)

  it("a worker on short jobs is working, and one with many slots shows them and its oldest jobs", function()
    assert(lab.q:enqueue_many(Lab.numbered(1000)))
    browser:open("?view=workers")
    browser:await("#list .badge", "working")
    browser:await("#list", "1 of 1")
    local slow = lab.client:queue("slow")
    assert(slow:enqueue_many(Lab.numbered(3)))
    lab:worker("jobq.sleep(600)", { queues = { "slow" }, concurrency = 8, release = "v<2>" })
    browser:await("#list", "3 of 8")
    browser:await("#list", "v<2>")
    browser:click("#list .job a[href*=slow]")
    browser:await("h1 .badge", "running")
  end)

  it("a stopped group shows its head and why, and a group is found, paused and resumed", function()
    local tenant = "<b id=planted>a&b"
    assert(lab.q:configure({ ordered = true }) and lab.q:group("other"):configure({ weight = 2 }))
    assert(lab.q:enqueue("charge", { why = "card refused" }, { id = "head", group = tenant, backoff = 600 }))
    assert(lab.q:enqueue("charge", {}, { id = "behind", group = tenant }))
    browser:open("?queue=q")
    browser:click("#tabs a[href$=groups]")
    browser:await("#list", "Attempt 1 of 3 failed")
    browser:await("#list .error", "card refused")
    browser:act("#search [type=search]", "value", { text = "A&" })
    assert(lab.q:enqueue("charge", {}, { id = "last", group = tenant }))
    browser:await("#list tr:first-child td:nth-child(2)", "2") -- What was typed outlasts a renewal.
    browser:submit("#search [type=search]", "B")
    Lab.eventually(function()
      return browser:text("#list a.name") == tenant, browser:text("#list a.name")
    end)
    browser:click("button[value=pause_group]")
    browser:post("/alert/accept")
    browser:await("#notice", "Paused the group " .. tenant)
    local height = "return document.querySelector('#list').offsetHeight"
    local before = browser:script(height)
    assert(lab.q:cancel("head"))
    browser:await("#list td.wide", "behind Its group is paused.")
    assert.equal(before, browser:script(height))
    browser:click("#list a.name")
    browser:await("#list a.id", "behind,last")
    browser:click("button[value=resume_group]")
    browser:await("#list", "No waiting, delayed or blocked jobs")
    assert.is_true(browser:script("return !document.getElementById('planted')"))
    assert.equal("", browser:errors())
  end)

  it("the copy that was clicked opens, a cancelled job still runs, and a retried one has run", function()
    assert(lab.client:queue("slow"):enqueue("job", {}, { id = "x", attempts = 1, dedup = 0 }))
    lab.client:worker({ queues = { "slow" } }):handle("job", error):run({ burst = true })
    assert(lab.client:queue("slow"):enqueue("job", {}, { id = "x", dedup = 0, meta = { waits = true } }))
    lab:worker([[if job.meta and job.meta.waits then await("go") end]], { queues = { "slow" } })
    browser:open("?queue=slow&state=dead")
    browser:click("#list a.id")
    browser:await("#job", "Traceback")
    browser:await("#copies", "running")
    browser:click("#copies a")
    browser:click("button[value=cancel]")
    browser:post("/alert/accept")
    browser:await("#notice", "x was asked to stop, and is still running")
    browser:await("#tabs [aria-current=page]", "running")
    lab:release("go")
    browser:await("#notice", "x was cancelled")
    browser:open("?queue=slow&id=x&state=dead")
    browser:click("button[value=retry]")
    browser:await("#job", "This job has run")
    browser:click("#summary a")
    browser:await("#tabs [aria-current=page]", "dead 0")
  end)

  it("values and settings read as they are, a schedule runs now, and a list goes back", function()
    local args = { a = 1.0, items = Lab.numbered(3000), z = "  two  spaces" }
    assert(lab.q:schedule("poll", { every = 45000, name = "job", args = args, opts = { keep = 600 } }))
    browser:open("?view=schedules")
    browser:await("#list", "every 12 h 30 min")
    browser:click("button[value=run_schedule]")
    browser:post("/alert/accept")
    browser:click("#notice a")
    browser:await("h1 .badge", "done")
    assert.matches('"a": 1.0,.*2,900 more.*"z": "  two  spaces"', browser:script("return job.innerText"))
    assert(lab.q:enqueue_many(Lab.numbered(30, { delay = 600 })))
    browser:open("?queue=q&state=delayed")
    browser:click("#pager > :last-child a")
    browser:await("#pager", "26–30 of 30")
    browser:click("#pager a")
    browser:await("#pager", "1–25 of 30")
  end)

  it("a pause asks first, and the figures and the history go on", function()
    browser:open("?queue=q&span=recent")
    browser:click("button[value=pause]")
    browser:post("/alert/dismiss")
    assert.is_false(lab.q:stats().paused)
    browser:click("button[value=pause]")
    browser:post("/alert/accept")
    browser:await("h1 .badge", "paused")
    browser:await("#spans [aria-current=page]", "10 min")
    Lab.eventually(function()
      return browser:text("#depth .key"):find("peak %d%d") and browser:text("#throughput .key"):find("[1-9][%d,]* done")
    end, 60)
    Lab.eventually(function() -- The first sample is a dot, and the next makes it a line.
      return browser:script("return document.querySelector('#depth .line').getAttribute('d')"):find("L")
    end, 60)
    assert.equal("", browser:errors())
  end)

  it("the focus and a selection freeze nothing around them, and stale selected text is called paused", function()
    assert(lab.q:pause() and lab.q:enqueue("job", { gate = "go" }, { id = "slow", keep = 600 }))
    browser:open("?queue=q&id=slow")
    browser:script([[
      getSelection().selectAllChildren(document.querySelector("h1 .id"));
      document.querySelector("button").focus({ focusVisible: true });
    ]])
    assert(lab.q:resume())
    browser:await("h1 .badge", "running")
    local kept = "return [getSelection().toString(), document.activeElement.value]"
    assert.same({ "slow", "cancel" }, browser:script(kept))
    browser:script("getSelection().selectAllChildren(document.querySelector('h1'))")
    lab:release("go")
    browser:await("#paused", "the selected text is out of date")
    browser:script("getSelection().removeAllRanges()")
    browser:await("h1 .badge", "done")
    await_empty("#paused")
  end)

  it("an outage shows on a scrolled phone, and pages recover from it", function()
    kill("job", "broken %d", 30)
    browser:emulate(360, 640)
    browser:open("?queue=q&view=errors")
    browser:script("scrollTo(0, 1e6)")
    lab:redis("SAVE")
    lab.server:kill()
    browser:await("#stale", "cannot connect")
    local on_screen =
      "const r = stale.getBoundingClientRect(); return scrollY > 0 && r.top > 0 && r.bottom < innerHeight"
    assert.is_true(browser:script(on_screen))
    lab.server:restart()
    await_empty("#stale")

    worker:kill()
    producer:kill()
    lab:redis("FLUSHALL")
    browser:await("#problem", "no queue of that name")
    assert(lab.q:enqueue("job"))
    browser:await("h1", "no worker")
  end)

  it("a page says what to do after jobq web has restarted", function()
    browser.web:signal("TERM")
    browser.web:wait()
    browser:await("#stale", "does not answer")
    browser:serve("--port", browser.home:match(":(%d+)"))
    browser:await("#stale", "Open the address that it printed")
  end)
end)
