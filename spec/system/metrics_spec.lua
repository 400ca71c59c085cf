local Cli = require("spec.support.cli")
local Lab = require("spec.support.lab")
local core = require("jobq.core")
local jobq = require("jobq")

describe("jobq metrics", function()
  local lab, installed = Lab.each(before_each, after_each), Cli.installer(teardown)

  local function scrape(runtime)
    local text, samples = installed(lab, runtime):ok({ "metrics" }), {}
    assert.same({ "", 0 }, { lab:shell("promtool check metrics <" .. Lab.write(lab:path(), text)) })
    for name, value in text:gmatch("\njobq_(%S+) (%S+)") do
      samples[name] = tonumber(value)
    end
    return samples
  end

  it("gives depths, totals and cumulative histograms that promtool accepts", function()
    for n = 1, 20 do
      assert(lab.q:enqueue("job", { n = n }))
    end
    lab:drain(function(args)
      core.sleep(args.n <= 3 and 0.06 or 0)
      return args.n == 20 and jobq.fatal("no") or nil
    end)
    assert(lab.q:enqueue("job", { n = 1 }))
    assert(lab.q:enqueue("later", {}, { delay = 3600 }))
    assert(lab.client:queue("mail"):enqueue("job"))
    assert(lab.client:queue("mail"):pause())
    for _, runtime in ipairs({ "lua5.4", "luajit" }) do
      local samples = scrape(runtime)
      for name, value in pairs({
        ['jobs{queue="q",state="dead"}'] = 1,
        ['jobs{queue="q",state="delayed"}'] = 1,
        ['jobs{queue="mail",state="waiting"}'] = 1,
        ['paused{queue="mail"}'] = 1,
        ['queued_total{queue="q"}'] = 21,
        ['done_total{queue="q"}'] = 19,
        ['run_seconds_count{queue="q"}'] = 20,
        ['run_seconds_bucket{queue="q",le="+Inf"}'] = 20,
        ['run_seconds_bucket{queue="q",le="1800"}'] = 20,
        ['wait_seconds_count{queue="q"}'] = 20,
        ['wait_seconds_count{queue="mail"}'] = 0,
      }) do
        assert.equal(value, samples[name], name)
      end
      -- A slow machine only moves jobs to higher buckets.
      assert.is_true(samples['run_seconds_bucket{queue="q",le="0.05"}'] <= 17)
      assert.is_true(samples['wait_seconds_bucket{queue="q",le="0.1"}'] <= 2)
      assert.is_true(samples['run_seconds_sum{queue="q"}'] >= 0.18 and samples['run_seconds_sum{queue="q"}'] < 1800)
      assert.is_true(samples['oldest_age_seconds{queue="mail"}'] > 0)
    end
  end)

  it("counts the runs of a worker that is still up, and marks a damaged queue", function()
    lab:worker("")
    for n = 1, 50 do
      assert(lab.q:enqueue("job", { n = n }))
    end
    assert(lab.client:queue("broken"):enqueue("job"))
    lab:redis("SET", "jobq:{broken}:meta", "not a hash")
    assert(lab.client:queue("nameless"):enqueue("job"))
    lab:redis("SET", "jobq:{nameless}:names", "not a hash")
    local samples = Lab.eventually(function()
      local found = scrape()
      return found['run_seconds_count{queue="q"}'] == 50 and found
    end)
    assert.same({ 1, 0 }, { samples['readable{queue="q"}'], samples['readable{queue="broken"}'] })
    assert.equal(0, samples['readable{queue="nameless"}'])
  end)
end)
