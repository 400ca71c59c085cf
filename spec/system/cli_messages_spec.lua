local Cli = require("spec.support.cli")
local Lab = require("spec.support.lab")
local json = require("jobq.util.json")

describe("the jobq command", function()
  local lab = Lab.each(before_each, after_each)
  local install = Cli.installer(teardown)

  it("says that no such queue existed, in each command that changes one", function()
    local cli = install(lab)
    assert(lab.q:enqueue("job"))
    local commands = {
      { "pause" },
      { "resume" },
      { "configure", "--concurrency", "2" },
      { "purge", "dead", "--yes" },
      { "retry", "--all" },
      { "cancel", "7" },
      { "promote", "--all" },
      { "delete", "7" },
      { "pause", "--group", "a" },
      { "configure", "--group", "a", "--weight", "2" },
      { "import", Lab.write(lab:path(), cli:ok({ "export", "q" })) },
      { "destroy", "--yes" },
    }
    for i, command in ipairs(commands) do
      local function output(queue, flag)
        local words = { command[1], queue, table.unpack(command, 2) }
        words[#words + 1] = flag
        return (select(2, cli:run(words)))
      end
      assert.matches("o such queue existed", output("typo" .. i))
      assert.matches('"no_such_queue":true', output("other" .. i, "--json"))
      assert.not_matches("such.queue", output("q"))
      assert(lab.q:enqueue("job", { i = i }))
      assert.not_matches("such.queue", output("q", "--json"))
    end
    assert.matches("no such queue existed", (cli:refused(1, { "unschedule", "typo", "key" })))
  end)

  it("keeps a newline as one in a JSON log, and each event on one line in both formats", function()
    local app = Lab.write(
      lab:path(".lua"),
      [[return require("jobq").new():worker({ queues = { "q" } })
        :handle("job", function() return nil, "a\nb\\x0a" end)]]
    )
    local function line_of_failure(format)
      assert(lab.q:enqueue("job", { format = format }, { attempts = 1 }))
      local work = install(lab):start({ "work", app, "--processes", "1", "--log-format", format })
      local line = Lab.eventually(function()
        return work:output():match("([^\n]*x0a[^\n]*)\n"), work:output()
      end)
      work:signal("TERM")
      work:wait()
      return line
    end
    assert.matches("a\nb\\x0a", json.decode(line_of_failure("json")).message, 1, true)
    assert.matches("a\\x0ab", line_of_failure("text"), 1, true)
  end)

  it("logs in with --password-file", function()
    lab:redis("CONFIG", "SET", "requirepass", "secret")
    local cli = install(lab)
    assert.matches("queued", cli:ok({ "enqueue", "q", "job", "--password-file", Lab.write(lab:path(), "secret\n") }))
    assert.matches("password_file .*No such file", (cli:refused(1, { "stats", "--password-file", lab:path() })))
  end)
end)
