-- The command, on tags, logs and histories.
local Cli = require("spec.support.cli")
local Lab = require("spec.support.lab")
local jobq = require("jobq")
local json = require("jobq.util.json")

local NASTY = 'a"\\\n\27[2J\255'

describe("the command, with a job's story,", function()
  local lab = Lab.each(before_each, after_each)
  local install, cli = Cli.installer(teardown), nil

  before_each(function()
    cli = install(lab)
    cli:ok({ "enqueue", "q", NASTY, "{}", "--id", "dead", "--tag", "user:42", "--tag", NASTY })
    cli:ok({ "enqueue", "q", "slow", "{}", "--id", "slow" })
    lab:drain(function(_, job)
      job:log(NASTY)
      return jobq.retry(NASTY, job.id == "slow" and 600 or 0)
    end)
    cli:ok({ "enqueue", "other", "job", "-", "--tag", "user:42", input = '{"n":1}\n{"n":2}\n' })
  end)

  it("finds, shows and cancels by tag, and lets no control character through", function()
    assert.matches("\nother +%x+ +job +waiting.*\nq +dead ", cli:ok({ "find", "user:42" }))
    local page = cli:json({ "find", "user:42", "--limit", "2" })
    assert.equal("dead", cli:json({ "find", "user:42", "--cursor", page.cursor }).jobs[1].id)
    assert.matches("tags +user:42, a.*history +ATTEMPT.*\n +3 +%S+ +failed", cli:ok({ "show", "dead" }))
    assert.matches("^%S+Z attempt 1: a.*attempt 3: ", cli:ok({ "log", "dead" }))
    for _, words in ipairs({ { "find", NASTY }, { "show", "dead" }, { "log", "q", "dead" } }) do
      assert.not_matches("[^\n -~]", cli:ok(words))
    end
    assert.matches("in one way", cli:refused(2, { "cancel", "q", "--tag", "user:42" }))
    assert.matches("tag is empty", cli:refused(2, { "find", "" }))
    assert.equal("cancelled 2 jobs\n", cli:ok({ "cancel", "--tag", "user:42" }))
  end)

  it("follows a log until its job has ended", function()
    assert(lab.q:enqueue("job", {}, { id = "j", keep = 60 }))
    local following = cli:start({ "log", "j", "--follow", "--json" })
    lab:worker([[job:log("one") await("go") job:log("two")]])
    Lab.eventually(function()
      return Lab.read(following.out):find("one")
    end)
    lab:release("go")
    assert.same({ "exit", 0 }, { following:wait() })
    local first, second = Lab.read(following.out):match("^([^\n]*)\n([^\n]*)\n$")
    assert.same({ "one", "two" }, { json.decode(first).message, json.decode(second).message })
  end)

  it("says what each bulk change would do, and changes nothing", function()
    local export = cli:ok({ "export", "q" })
    local function dump()
      return lab:redis("INFO", "persistence"):match("changes_since_last_save:(%d+)")
    end
    local before = dump()
    for words, count in pairs({
      ["retry q --all"] = 1,
      ["retry q --like dead"] = 1,
      ["retry q --name other"] = 0,
      ["retry q dead slow"] = 1,
      ["promote q --all"] = 1,
      ["promote q --like slow"] = 1,
      ["cancel --tag user:42"] = 2,
      ["cancel q slow"] = 1,
      ["delete q dead"] = 1,
      ["purge other waiting"] = 2,
      ["destroy q"] = 2,
      ["import copy"] = 2,
      ["enqueue q job {}"] = 1,
    }) do
      local argv = { input = export }
      for word in (words .. " --dry-run"):gmatch("%S+") do
        table.insert(argv, word)
      end
      assert.matches(("^would %s.* %d jobs?\n"):format(argv[1], count), cli:ok(argv))
      assert.same({ words, count }, { words, cli:json(argv).count })
    end
    assert.equal(before, dump())
  end)

  it("follows one copy's log to its end, although its id is enqueued again", function()
    assert(
      lab.client:queue("q"):purge("waiting") and lab.q:enqueue("job", { n = 1 }, { id = "f", keep = 60, dedup = 0 })
    )
    lab:worker([[job:log("start " .. args.n) await("gate") job:log("end " .. args.n)]])
    local following = cli:start({ "log", "q", "f", "--follow" })
    Lab.eventually(function()
      return Lab.read(following.out):find("start 1")
    end)
    assert(lab.q:enqueue("job", { n = 2 }, { id = "f", delay = 3600 }))
    lab:release("gate")
    assert.same({ "exit", 0 }, { following:wait() })
    assert.matches("start 1\n.*end 1\n$", Lab.read(following.out))
  end)

  it("moves tags, logs and histories", function()
    assert(lab.q:schedule("s", { every = 600, name = "job", opts = { tags = { "tick" } } }))
    cli:ok({ "import", "copy", input = cli:ok({ "export", "q" }) })
    local copy = lab.client:queue("copy")
    for _, id in ipairs({ "dead", "slow" }) do
      local old, new = lab.q:get(id), copy:get(id)
      assert.same({ old.tags, old.history, lab.q:log(id) }, { new.tags, new.history, copy:log(id) })
    end
    assert.equal(2, #lab.client:tagged(NASTY):list())
    assert.matches('"tags":%["tick"%]', cli:ok({ "export", "copy" }))
  end)

  it("has metrics for the first 100 job names, which stay text", function()
    for n = 1, 120 do
      assert(lab.q:enqueue("name " .. n))
    end
    lab:drain()
    local text = cli:ok({ "metrics" })
    assert.equal(100, select(2, text:gsub("\njobq_name_runs_total{", "")))
    assert.matches([[jobq_name_failures_total{queue="q",name="a\"\\\\x0a\\x1b[2J\\xff"} 3]], text, 1, true)
    assert.matches('jobq_name_runs_total{queue="q",name="slow"} 1\n', text, 1, true)
    local said, status = lab:shell("promtool check metrics <" .. Lab.write(lab:path(), text))
    assert.equal(0, status, said)
  end)
end)
