-- The alerts of docs/monitoring.md, given what jobq metrics prints.
local Cli = require("spec.support.cli")
local Lab = require("spec.support.lab")
local json = require("jobq.util.json")

local MANUAL = Lab.read("docs/monitoring.md")
local RULES, COMMAND = MANUAL:match("```yaml\n(.-)```"), MANUAL:match("```sh\n(jobq metrics.-)\n```")

describe("the documented alerts", function()
  local lab, installed = Lab.each_with_clock(before_each, after_each), Cli.installer(teardown)

  --- Runs the documented command, and returns the values in its file by series.
  local function scrape()
    local path = installed(lab).path:match("^(.*)/")
    lab:shell(("cd %s; export PATH=%s:$PATH JOBQ_URL=%s; %s"):format(lab.dir, path, lab.server.url, COMMAND))
    local values = {}
    for series, value in ("\n" .. Lab.read(lab.dir .. "/jobq.prom")):gmatch("\n(jobq_%S+) (%S+)") do
      values[series] = value
    end
    return values
  end

  --- Asserts which alerts fire after 20 minutes of one scrape and 9 of another.
  local function assert_firing(names, before, after)
    local inputs, samples = {}, {}
    for series, value in pairs(before) do
      inputs[#inputs + 1] = { series = series, values = ("%sx20 %s"):format(value, after[series] or "stale") }
      inputs[#inputs].values = inputs[#inputs].values .. (after[series] and "x9" or "")
    end
    for i, name in ipairs(names) do
      samples[i] = { labels = ('{alertname="%s"}'):format(name), value = 1 }
    end
    local check =
      { expr = 'group by (alertname) (ALERTS{alertstate="firing"})', eval_time = "29m", exp_samples = samples }
    local test = { interval = "1m", input_series = inputs, promql_expr_test = { check } }
    local file = Lab.write(lab:path(), json.encode({ rule_files = { Lab.write(lab:path(), RULES) }, tests = { test } }))
    local said, status = lab:shell("promtool test rules " .. file)
    assert(status == 0, said)
  end

  local worker, healthy

  before_each(function()
    assert(lab.q:schedule("tick", { every = 3600, name = "job" }))
    worker = lab:worker("")
    lab:await_stat("workers", 1)
    healthy = scrape()
  end)

  local function stop_worker()
    worker:signal("TERM")
    worker:wait()
  end

  it("are quiet while all is well", function()
    assert_firing({}, healthy, scrape())
  end)

  it("fire for a dead Redis, and for a scrape that fails", function()
    lab.server:kill()
    assert_firing({ "JobqDown" }, healthy, scrape())
    assert_firing({ "JobqDown" }, healthy, {})
  end)

  it("fire for jobs without a worker", function()
    stop_worker()
    assert(lab.q:enqueue("job"))
    assert_firing({ "JobqNoWorker" }, healthy, scrape())
  end)

  it("fire for an overdue schedule", function()
    stop_worker()
    lab.clock:step(4000)
    assert_firing({ "JobqScheduleOverdue" }, healthy, scrape())
  end)
end)
