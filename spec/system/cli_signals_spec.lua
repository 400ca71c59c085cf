-- The command, on jobs with signals and undos.
local Cli = require("spec.support.cli")
local Lab = require("spec.support.lab")
local jobq = require("jobq")
local workflows = require("spec.support.workflows")

describe("the command, with an order,", function()
  local lab = Lab.each(before_each, after_each)
  local install, cli, ran = Cli.installer(teardown), nil, nil

  local handlers = {}

  function handlers.order(_, job)
    job:undo("refund", { "refund", { order = 1 }, { attempts = 9 } })
    job:step("charge", function()
      table.insert(ran, "charge")
      return { id = "ch\27[2J", amount = 1.5 }
    end)
    table.insert(ran, job:await("papers", { label = { "label" } }).label)
    table.insert(ran, (job:receive("payment", { "paid", "failed" }, { timeout = 900 })))
    job:step("ship", function()
      return jobq.fatal("no courier")
    end)
  end

  function handlers.label()
    return "label"
  end

  function handlers.refund(args, job)
    table.insert(ran, ("refund %d of %d in %s"):format(args.order, job.attempts, job.queue))
  end

  before_each(function()
    cli, ran = install(lab), {}
    assert(lab.q:enqueue("order", {}, { id = "o" }))
    workflows.burst(lab, handlers)
  end)

  it("shows each checkpoint with its value, the signals awaited, the step that failed and the undos", function()
    local shown = cli:ok({ "show", "o" })
    assert.matches("reason +signal\n.*signals +paid, failed\ntimeout_at +%d", shown)
    assert.matches(
      '2 +charge +step +done +%S+ +{"amount":1.5,"id":"ch\\u001b%[2J"}\n.*await +done.*{"label":"label"}',
      shown
    )
    assert.matches(
      "payment +receive +waiting.*refund +registered +q +undo:%x+:1\n.*one of the signals 'paid', 'failed'",
      shown
    )
    assert.matches("\no +order .* signal ", cli:ok({ "list", "q", "blocked" }))
    assert.matches("--drop-undos", cli:refused(1, { "destroy", "q", "--yes" }), 1, true)

    assert.matches("not JSON", cli:refused(2, { "signal", "q", "paid", "yes" }))
    assert.matches("name is empty", cli:refused(2, { "signal", "q", "" }))
    assert.equal("paid sent\n", cli:ok({ "signal", "q", "paid", '{"amount": 5}', "--ttl", "1h" }))
    assert.equal("duplicate", cli:json({ "signal", "q", "paid" }).status)
    workflows.burst(lab, handlers)
    shown = cli:ok({ "show", "o" })
    assert.matches('failed_step +ship\n.*paid: {"amount":5}\n.*ship +step +failed.*refund +done', shown)
    assert.same({ amount = 5 }, cli:json({ "show", "o" }).checkpoints[4].value)
    assert.matches("Skipped 1 that had been undone", select(3, cli:run({ "retry", "q", "--like", "o" })))
  end)

  it("moves it with its undo, its wait and the queue's signals", function()
    assert(lab.q:signal("other", { 1.5 }))
    local copy, timeout_at = lab.client:queue("copy"), lab.q:get("o").timeout_at
    assert(copy:configure({ partitions = 3 }))
    cli:ok({ "import", "copy", input = cli:ok({ "export", "q" }) })
    cli:ok({ "destroy", "q", "--yes", "--drop-undos" })
    ran = {}
    workflows.burst(lab, handlers, { queues = { "copy" } })
    assert.near(timeout_at, copy:get("o").timeout_at, 1e-5)
    assert.same({ "duplicate", "sent" }, { copy:signal("other"), copy:signal("failed", "no") })
    assert.equal("conflict", (Lab.code(copy:destroy())))
    workflows.burst(lab, handlers, { queues = { "copy" } })
    assert.same({ "label", "label", "no", "refund 1 of 9 in copy" }, ran)

    cli:ok({ "import", "q", input = cli:ok({ "export", "copy" }) })
    local job = lab.q:get("o")
    assert.same({ "done", "ship", "failed" }, { job.undos[1].state, job.checkpoints[5].key, job.checkpoints[5].state })
    assert.same({ "no", "failed" }, { lab.q:checkpoint("o", "payment") })
    assert.equal("conflict", (Lab.code(lab.q:retry("o"))))
  end)

  it("names it as unmovable while its undo has yet to end", function()
    assert(lab.q:signal("paid"))
    assert(workflows.worker(lab, handlers):run({ max_jobs = 1 }))
    assert.matches("'undo:%x+:1' cannot move.*'o' cannot move", (cli:refused(1, { "export", "q" })))
  end)

  it("moves the count of a step's own failures", function()
    local q, runs = lab.client:queue("steps"), 0
    local function charge(_, job)
      job:step("charge", function()
        runs = runs + 1
        return jobq.retry("declined", runs == 2 and 600 or 0)
      end, { attempts = 3 })
    end
    assert(q:enqueue("job", {}, { id = "j", attempts = 1 }))
    workflows.burst(lab, { job = charge }, { queues = { "steps" } })
    cli:ok({ "import", "copy", input = cli:ok({ "export", "steps" }) })
    assert(lab.client:queue("copy"):promote("j"))
    workflows.burst(lab, { job = charge }, { queues = { "copy" } })
    assert.same({ 3, "dead" }, { runs, lab.client:queue("copy"):get("j").state })
  end)

  it("imports a prepared line", function()
    cli:ok({ "import", "copy", input = lab.q:prepare("job", { n = 1 }, { id = "p" }) })
    assert.same({ n = 1 }, lab.client:queue("copy"):get("p").args)
  end)
end)
