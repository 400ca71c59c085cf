-- Upgrades: today's code takes over what the processes of a release have left.
local Lab = require("spec.support.lab")
local release = require("spec.support.release")

local JOBS = 3000

local ENQUEUE = [[
  local jobs = {}
  for n = 1, %d do
    jobs[n] = { "job", { n = n } }
  end
  assert(jobq.new({ url = URL, timeout = 20 }):queue("q"):enqueue_many(jobs))
]]

local NOTE_JOB = [[note("job", args.n, job.attempt)]]

local DIE_IF = NOTE_JOB
  .. [[
  local function has_unindexed_claims()
    local redis = assert(require("socket").connect("127.0.0.1", URL:match("%%d+$")))
    redis:send("HEXISTS jobq:{q}:meta unindexed\r\n")
    local reply = redis:receive()
    redis:close()
    return reply == ":1"
  end
  if %s then
    note("dying", args.n)
    os.execute("kill -9 " .. core.pid())
  end
]]

local WHEN_TO_DIE = {
  -- This release leaves a lone worker's large claims out of `running`, so it dies while that is so.
  [release.FORMAT_1] = "args.n >= 500 and args.n % 100 == 0 and has_unindexed_claims()",
  [release.FORMAT_2] = "args.n == 1500",
}

for commit, condition in pairs(WHEN_TO_DIE) do
  describe("#not_5_5 after a worker of release " .. commit .. " was killed mid-batch", function()
    local lab = Lab.each(before_each, after_each)

    it("today's code shows its jobs as running, and runs every job with none lost or charged", function()
      local old = release.interpreter(lab, commit)
      local producer = lab:lua(ENQUEUE:format(JOBS), old)
      assert.same({ "exit", 0 }, { producer:wait() }, producer:output())
      local worker = lab:worker(DIE_IF:format(condition), { interpreter = old, lease = 2 })
      assert.same({ "signal", 9 }, { worker:wait() }, worker:output())

      local fatal = tonumber(lab:notes("dying")[1])
      assert.equal("running", lab.q:get(lab.q:id("job", { n = fatal })).state)
      local stats = lab.q:stats()
      assert.is_true(stats.running > 1)
      assert.equal(JOBS, stats.waiting + stats.running + stats.totals.done)

      lab:worker(NOTE_JOB, { lease = 2 })
      stats = lab:await_stat("done", JOBS)
      assert.same({ 0, 0, 0, 0 }, { stats.waiting, stats.delayed, stats.running, stats.dead })
      assert.same({ JOBS, 0 }, { stats.totals.queued, stats.totals.lost })
      assert.same({}, lab:keys("*jobDetails*"))
      local runs = {}
      for _, run in ipairs(lab:notes("job")) do
        runs[run] = (runs[run] or 0) + 1
      end
      for n = 1, JOBS do
        local first_attempts = runs[n .. " 1"]
        assert(first_attempts == 1 or first_attempts == 2, "job " .. n)
        assert.is_nil(runs[n .. " 2"])
      end
    end)
  end)
end

describe("#not_5_5 a process of the release that wrote format 1", function()
  local lab = Lab.each(before_each, after_each)

  it("refuses a queue in format 2 by name, and leaves its jobs alone", function()
    assert(lab.q:enqueue("job", {}, { group = "a" }))
    local source = [[
      local client = jobq.new({ url = URL, timeout = 20 })
      note("refused", (select(2, client:queue("q"):enqueue("other"))))
      note("refused", (select(2, client:worker({ queues = { "q" } }):run({ burst = true }))))
    ]]
    lab:lua(source, release.interpreter(lab, release.FORMAT_1))
    for _, message in ipairs(lab:await_notes("refused", 2)) do
      assert.matches("format.* 2", message)
    end
    assert.same({ 1, 1 }, { lab.q:stats().waiting, lab.q:stats().totals.queued })
  end)
end)
