local Lab = require("spec.support.lab")

describe("process.await_signal", function()
  local lab = Lab.each(before_each, after_each, true)

  it("tells of a child that ended between two calls", function()
    lab:lua([[
      local process = require("jobq.process")
      process.await_signal(0)
      process.wait(process.spawn({ "true" }))
      note("signal", tostring((process.await_signal(0))))
    ]])
    assert.same({ "CHLD" }, lab:await_notes("signal"))
  end)
end)
