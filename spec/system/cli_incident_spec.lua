-- The commands for an incident: errors in backoff, promote, delete and destroy.
local Cli = require("spec.support.cli")
local Lab = require("spec.support.lab")

describe("after an outage, the command", function()
  local lab, installed = Lab.each(before_each, after_each), Cli.installer(teardown)
  local cli, ids

  before_each(function()
    cli, ids = installed(lab, Lab.LUA), assert(lab.q:enqueue_many(Lab.numbered(6, { backoff = 600 })))
    lab:drain(function(args)
      return args.n == 6 and require("jobq").fatal("bad") or nil, args.n < 4 and "refused order " .. args.n or "down"
    end)
  end)

  it("shows the errors of jobs in backoff, and ends it", function()
    local _, out, err = cli:run({ "errors" })
    assert.matches("q +1 +job +dead .* bad\nq +3 +job +delayed .* refused order <%*>\nq +2 +job +delayed", out)
    assert.matches("jobq promote QUEUE --like", err, 1, true)
    assert.same({ 1, 3 }, { #cli:json({ "errors" }), #cli:json({ "errors", "--state", "all" }) })
    assert.matches("LAST ERROR\n.*refused order 2", cli:ok({ "list", "q", "delayed" }))

    assert.equal("promoted 3 jobs\n", cli:ok({ "promote", "q", "--like", ids[2] }))
    assert.matches("is waiting, not delayed", (cli:refused(1, { "promote", "q", ids[1], ids[4] })))
    assert.equal(1, cli:json({ "promote", "q", "--error", "down" }).promoted)
    assert.matches("say which jobs", (cli:refused(2, { "promote", "q" })))
    assert.equal(5, lab.q:stats().waiting)
  end)

  it("takes the options for retries, meta and foreign jobs as flags", function()
    local words = { "enqueue", "q", "job", "{}", "--id", "a", "--backoff", "5s, 1m,6h", "--backoff-max", "2h" }
    cli:ok(table.move({ "--deadline", "1d", "--meta", '{"trace": "t1"}' }, 1, 4, #words + 1, words))
    local job = cli:json({ "show", "q", "a" })
    assert.same({ { 5, 60, 21600 }, 7200, 86400 }, { job.opts.backoff, job.opts.backoff_max, job.opts.deadline })
    assert.matches('meta +{"trace":"t1"}', cli:ok({ "show", "q", "a" }))
    assert.matches("'x' is not a duration", (cli:refused(2, { "enqueue", "q", "job", "{}", "--backoff", "5s,x" })))
    assert.matches("not a JSON object", (cli:refused(2, { "enqueue", "q", "job", "{}", "--meta", "trace=1" })))
    assert.matches('foreign%-options +{"keep":600}', cli:ok({ "configure", "q", "--foreign-options", '{"keep": 600}' }))
    assert.matches("takes only", (cli:refused(2, { "configure", "q", "--foreign-options", '{"id": 1}' })))
    assert.is_nil(cli:json({ "configure", "q", "--foreign-options", "off" }).foreign_options)
  end)

  it("shows several jobs, deletes a record and destroys the queue", function()
    local shown = cli:json({ "show", "q", ids[6], ids[1] })
    assert.same({ "dead", "delayed" }, { shown[1].state, shown[2].state })
    assert.equal("deleted 1 job\n", cli:ok({ "delete", "q", ids[6] }))
    local err, out = cli:refused(1, { "show", "q", ids[6], ids[1] })
    assert.is_truthy(err:find(ids[6]) and out:find(ids[1]))
    assert.matches("queue 'q' with its 5 jobs.*%-%-yes", (cli:refused(2, { "destroy", "q" })))
    assert.equal("destroyed q\n", cli:ok({ "destroy", "q", "--yes" }))
    assert.same({}, lab:keys("*"))
  end)
end)
