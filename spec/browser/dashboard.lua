-- The dashboard as an operator uses it. Run by spec/browser/run.
local Browser = require("spec.browser.browser")
local Lab = require("spec.support.lab")

local ID = [[a&b=c #<i id="planted">'%41]]
local NAME = [[<img id="planted" src="x" onerror="document.title='ran'">]]
local ERROR = [[</pre><script id="planted">document.title="ran"</script>]]

describe("in a browser", function()
  local lab = Lab.each(before_each, after_each)

  local function bury()
    assert(lab.q:enqueue(NAME, { [NAME] = ERROR:rep(20) }, { id = ID, attempts = 1, keep = 600 }))
    lab:drain(function()
      error(ERROR .. "\255", 0)
    end)
  end

  it("a dead job full of markup is found, retried and seen to finish", function()
    bury()
    local browser = Browser.start(lab)
    local function shows(selector, text)
      browser:await(selector, text)
      assert.is_true(browser:script("return !document.getElementById('planted') && document.title != 'ran'"))
    end
    browser:click(".count.dead")
    shows("#list", NAME)
    shows("#list", ERROR .. "\\xff")
    browser:click(".tabs a[href$=errors]")
    shows("#list", "Retry these")
    browser:submit("input[type=search]", ID)
    shows("h1", ID .. "dead")
    shows("#job", "stack traceback")

    browser:click("button[value=retry]")
    shows("h1 .badge", "waiting")
    browser:script("window.unreloaded = true")
    lab:worker([[job:progress(0.5) await("go") return { said = job.name }]])
    shows("h1 .badge", "running")
    shows("#job", "50 %")
    lab:release("go")
    shows("h1 .badge", "done")
    shows("#job", '"said": "<img')
    assert.is_true(browser:script("return window.unreloaded"))
    assert.equal("", browser:errors())
  end)

  it("figures and charts move, a pause asks first, and an outage shows", function()
    assert(lab.q:enqueue("job"))
    local browser = Browser.start(lab)
    browser:await("#list", "no worker")
    for n = 1, 6 do
      assert(lab.q:enqueue("job", { n = n }))
    end
    browser:await(".tile.waiting b", "7")
    browser:await("[data-chart=depth] .key", "waiting 7")
    assert.matches(
      "^M[%d. ]+L[%d. L]+$",
      browser:script("return document.querySelector('[data-chart=depth] .line').getAttribute('d')")
    )

    browser:open("?queue=q")
    browser:click("button[value=pause]")
    browser:post("/alert/dismiss")
    assert.is_false(lab.q:stats().paused)
    browser:click("button[value=pause]")
    browser:post("/alert/accept")
    browser:await("h1 .badge", "paused")
    assert.is_true(lab.q:stats().paused)
    assert.equal("", browser:errors())

    lab:redis("SAVE")
    lab.server:kill()
    browser:await("#stale:not([hidden])", "cannot connect")
    lab.server:restart()
    Lab.eventually(function()
      return browser:script("return document.getElementById('stale').hidden")
    end)
  end)

  it("no page is wider than a phone", function()
    bury()
    assert(lab.q:schedule(("key"):rep(40), { cron = "0 3 * * *", name = NAME }))
    local browser = Browser.start(lab)
    browser:emulate(360, 740)
    local id = require("socket.url").escape(ID)
    for query in ("view=queues view=schedules queue=q&state=dead queue=q&view=errors id=" .. id):gmatch("%S+") do
      browser:open("?" .. query)
      assert.equal(360, browser:script("return document.documentElement.scrollWidth"), query)
    end
    assert.equal("", browser:errors())
  end)
end)
