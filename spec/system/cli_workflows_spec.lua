-- The command, on jobs with steps and children.
local Cli = require("spec.support.cli")
local Lab = require("spec.support.lab")
local jobq = require("jobq")
local workflows = require("spec.support.workflows")

describe("the command, with a tree of jobs,", function()
  local lab = Lab.each(before_each, after_each)
  local install, cli = Cli.installer(teardown), nil

  before_each(function()
    cli = install(lab)
    assert(lab.q:enqueue("root", {}, { id = "p", keep = 60 }))
    workflows.burst(lab, {
      root = function(_, job)
        job:step("split\27[2J", function() end)
        job:await("all", { { "good" }, { "bad" }, { "middle" } })
      end,
      good = function() end,
      bad = function()
        return jobq.fatal("no good")
      end,
      middle = function(_, job)
        job:await("leaves", workflows.children("leaf", 2, { queue = "other" }))
      end,
    })
  end)

  it("shows steps, parent and children, and with --tree the descendants", function()
    local shown = cli:ok({ "show", "p", "--tree" })
    assert.matches("state +blocked\n.*steps +2: split\\%w+%[2J, all\nchildren +1 of 3 done, 1 failed\n", shown)
    local lines = "\n  done +q  ID:1  %-\n  dead +q  ID:2  bad  no good\n  blocked +q  ID:3  middle  %(0 of 2 done.*"
      .. "\n    waiting +other  ID:1  leaf\n    waiting +other  ID:2  leaf\n$"
    assert.matches(lines:gsub("ID", "child:%%x+") .. "", shown)
    local leaf = cli:json({ "show", "q", "p", "--tree" }).tree[3].tree[2]
    assert.same({ "other", "waiting", "leaf" }, { leaf.queue, leaf.state, leaf.name })
    assert.matches("parent +child:%x+:3 in queue q\n", cli:ok({ "show", leaf.id }))
    assert.matches("for one job", cli:refused(2, { "show", "q", "p", "p", "--tree" }))
  end)

  it("lists, counts and purges blocked jobs", function()
    assert.matches("\np +root", cli:ok({ "list", "q", "blocked" }))
    assert.matches("DELAYED +BLOCKED.*\nq +ok +0 +0 +2 +0 +1 ", cli:ok({ "stats" }))
    assert.matches("BLOCKED", cli:ok({ "top", "--count", "1" }))
    assert.matches('jobq_jobs{queue="q",state="blocked"} 2\n', cli:ok({ "metrics" }), 1, true)
    assert.equal(2, cli:json({ "purge", "q", "blocked", "--yes" }).purged)
    assert.same({ 0, {} }, { lab.client:queue("other"):stats().waiting, workflows.keys(lab) })
  end)

  it("names those with a live parent or child, in an export and in its import, and imports the rest", function()
    assert(lab.q:enqueue("job", {}, { id = "plain" }))
    local said, lines = cli:refused(1, { "export", "q" })
    assert.equal(4, select(2, lines:gsub("\n", "")))
    assert.matches("'p' cannot move.*'child:%x+:3' cannot move.*'child:%x+:2' cannot move.*leave out 3 jobs", said)
    local out
    said, out = cli:refused(1, { "import", "copy", input = lines })
    assert.matches("imported 1 job", out)
    assert.matches("line 2: the job 'p' cannot move.*left out 3 jobs", said)
    local root = lines:match('[^\n]*"name":"root"[^\n]*'):gsub(',"steps":%[.-"all"%]', "")
    cli:ok({ "import", "copy", input = root })
    assert.equal("waiting", lab.client:queue("copy"):get("p").state)
    assert(lab.q:cancel("p"))
    cli:ok({ "import", "records", input = cli:ok({ "export", "q", "cancelled" }) })
    assert.equal("cancelled", lab.client:queue("records"):get("p").state)
  end)
end)
