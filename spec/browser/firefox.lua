-- The dashboard's script in a second browser. Run by spec/browser/run.
local Browser = require("spec.browser.browser")
local Lab = require("spec.support.lab")

describe("in Firefox", function()
  local lab = Lab.each(before_each, after_each)

  it("a page renews itself, holds its rows under the pointer, reads a chart out, and asks before it acts", function()
    local browser = Browser.start(lab, "firefox")
    local function point(selector)
      local find = "const r = document.querySelector(arguments[0]).getBoundingClientRect();"
        .. "return [r.x + r.width / 2, r.y + r.height / 2].map(Math.round)"
      local at = assert(browser:script(find, selector))
      local move = { type = "pointerMove", x = at[1], y = at[2] }
      browser:post("/actions", { actions = { { type = "pointer", id = "mouse", actions = { move } } } })
    end
    browser:post("/window/rect", { width = 1200, height = 1000 })
    assert(lab.q:enqueue("job", {}, { id = "first", tags = { "t" } }))
    browser:open("?queue=q")
    point("#depth svg")
    browser:await("#depth output", " UTC: ")
    point("#list tbody tr")
    assert(lab.q:enqueue("job", {}, { id = "second", tags = { "t" } }))
    browser:await("#paused", "Paused")
    assert.equal("first", browser:text("#list .id"))
    point("h1")
    browser:await("#list", "second")

    browser:submit("header input", "t")
    browser:await("h1", "Tagged t")
    browser:act("button[value=cancel_tagged]", "click")
    browser:post("/alert/accept")
    browser:await("#notice", "Cancelled 2 jobs")
    assert.equal(0, lab.q:stats().waiting)
  end)
end)
