-- The dashboard as an operator uses it. Run by spec/browser/run.
local Browser = require("spec.browser.browser")
local Lab = require("spec.support.lab")
local Nginx = require("spec.support.nginx")
local certificates = require("spec.support.certificates")

local ID = [[a&b=c #<i id="planted">'%41]]
local NAME = [[<img id="planted" src="x" onerror="document.title='ran'">]]
local ERROR = [[</pre><script id="planted">document.title="ran"</script>]]

local SMALL_TARGETS = [[
  return [...document.querySelectorAll("a, button, input[type=search]")]
    .filter((e) => Math.min(e.offsetWidth, e.offsetHeight) < 44).map((e) => e.outerHTML).join()
]]
local LEAST_CONTRAST = [=[
  const canvas = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
  function luminance(color) {
    canvas.fillStyle = color;
    canvas.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data]
      .map((byte) => byte / 255).map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  }
  return Math.min(...["waiting", "running", "delayed", "done", "dead", "idle"].map((tone) => {
    const badge = document.body.appendChild(document.createElement("span"));
    badge.className = "badge " + tone;
    const ratio = luminance(getComputedStyle(badge).color) / luminance(getComputedStyle(badge).backgroundColor);
    return Math.max(ratio, 1 / ratio);
  }));
]=]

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
    browser:click("#list a")
    shows("#list", ERROR)
    browser:submit("input[type=search]", ID)
    shows("h1", ID .. "dead")
    shows("#job", "stack traceback")

    browser:click("button[value=retry]")
    shows("h1 .badge", "waiting")
    browser:script("window.unreloaded = true")
    lab:worker([[job:progress({ 1, 2 }) await("go") return { said = job.name }]])
    shows("h1 .badge", "running")
    shows("#job", "1 of 2, 50 %")
    lab:release("go")
    shows("h1 .badge", "done")
    shows("#job", '"said": "<img')
    assert.is_true(browser:script("return window.unreloaded"))
    assert.equal("", browser:errors())
  end)

  it("over HTTPS and HTTP/2, an operator can press a button and a viewer sees none", function()
    bury()
    local certs, port = certificates(lab), assert(require("jobq.process").free_port())
    local server = [[server {
      listen 127.0.0.1:%d ssl http2; ssl_certificate %s; ssl_certificate_key %s;
      location / { content_by_lua_block {
        local function authorize(access)
          return access == "read" or ngx.var.uri == "/operator/" or ngx.redirect("/login")
        end
        require("jobq.web").serve({ client = require("app").client, authorize = authorize, writable = true })
      } }
    }]]
    Nginx.start(lab, { http = server:format(port, certs.server.cert_file, certs.server.key_file) })
    local browser, query = Browser.start(lab), "?queue=q&id=" .. require("socket.url").escape(ID)
    browser.home = "https://127.0.0.1:" .. port
    browser:open("/viewer/" .. query)
    Lab.eventually(function()
      return browser:script("return !document.querySelector('button')?.offsetWidth && restriction.offsetWidth > 0")
    end)
    browser:open("/operator/" .. query)
    browser:click("button[value=retry]")
    browser:await("h1 .badge", "waiting")
  end)

  it("spaces show, a long name squeezes no column, and badges can be read", function()
    assert(lab.q:enqueue("  two  spaces", { text = "a  b" }, { id = "short" }))
    local browser = Browser.start(lab)
    browser:emulate(1200, 800)
    browser:open("?queue=q")
    local widths = "return [...document.querySelectorAll('th')].map((e) => e.offsetWidth).join()"
    local before = browser:script(widths)
    assert.matches('  two  spaces.*"a  b"', browser:script("return document.querySelector('tbody').innerText"))
    assert(lab.q:enqueue(("W"):rep(500), nil, { id = ("W"):rep(500) }))
    browser:await("#list", "WWW")
    assert.equal(before, browser:script(widths))
    for _, scheme in ipairs({ "light", "dark" }) do
      browser:emulate(1200, 800, scheme)
      assert.is_true(browser:script(LEAST_CONTRAST) >= 4.5, scheme)
    end
  end)

  it("no page is wider than a phone, or has a target under 44 px", function()
    bury()
    assert(lab.q:schedule(("key"):rep(40), { cron = "0 3 * * *", name = NAME }))
    assert(lab.q:enqueue(NAME, {}, { id = "late", backoff = 600, meta = { [NAME] = ERROR } }))
    assert(lab.q:configure({ ordered = true }))
    assert(lab.q:enqueue("job", {}, { group = ("W"):rep(200), backoff = 600 }))
    lab:drain(error)
    assert(lab.q:enqueue("job", {}, { id = "behind", group = ("W"):rep(200) }))
    local browser = Browser.start(lab)
    browser:emulate(360, 740)
    local id = require("socket.url").escape(ID)
    local queries =
      "view=queues view=schedules queue=q&state=dead queue=q&state=delayed queue=q&view=errors id=late id="
    local of_groups = " id=behind queue=q&view=groups queue=q&view=group&group=" .. ("W"):rep(200)
    for query in (queries .. id .. of_groups):gmatch("%S+") do
      browser:open("?" .. query)
      assert.equal(360, browser:script("return document.documentElement.scrollWidth"), query)
      assert.equal("", browser:script(SMALL_TARGETS), query)
    end
    assert.equal("", browser:errors())
  end)
end)
