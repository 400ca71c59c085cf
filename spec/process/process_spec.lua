local Lab = require("spec.support.lab")
local process = require("jobq.process")

describe("jobq.process", function()
  local lab = Lab.each(before_each, after_each, true)
  local PRELUDE = 'local process = require("jobq.process") '

  it("tells how a child ended", function()
    assert.same({ "exit", 3 }, { process.wait(process.spawn({ "sh", "-c", "exit 3" })) })
    local pid = process.spawn({ "sleep", "60" })
    assert.is_false(process.reap(pid))
    assert(process.kill(pid))
    assert.same({ "signal", 15 }, { process.wait(pid) })
  end)

  it("signals a child when its parent is killed", function()
    local script = 'trap "echo told >> $0/ledger; exit" TERM; echo up >> $0/ledger; while :; do sleep 0.05; done'
    local parent =
      lab:lua(PRELUDE .. ('process.spawn({ "sh", "-c", %q, DIR }, nil, "TERM") await("never")'):format(script))
    Lab.eventually(function()
      return lab:notes()[1]
    end)
    parent:kill()
    Lab.eventually(function()
      return lab:notes()[2] == "told"
    end)
  end)

  it("gives each pending signal once, that of a child which ended between two waits too", function()
    lab
      :lua(PRELUDE .. [[
      assert(not process.await_signal(0))
      process.wait(process.spawn({ "true" }))
      process.kill(core.pid(), "HUP")
      process.kill(core.pid(), "USR1")
      for name in function() return process.await_signal(0) end do
        note(name)
      end
    ]])
      :wait()
    local notes = lab:notes()
    table.sort(notes)
    assert.same({ "CHLD", "HUP", "USR1" }, notes)
  end)

  it("tells input from the end of input", function()
    local ask = Lab.LUA .. [[ -e 'io.write(tostring(require("jobq.process").await_input(30)), " ")']]
    local file = Lab.write(lab:path(), "x")
    local output = lab:shell(("echo x | ASK; true | ASK; ASK </dev/null; ASK <" .. file):gsub("ASK", ask) .. "")
    assert.equal("true false false true ", output)
  end)
end)
