local Lab = require("spec.support.lab")
local jobq = require("jobq")
local loader = require("spec.support.loader")
local testing = require("jobq.testing")
local workflows = require("spec.support.workflows")

local function history(lab, id)
  local runs = {}
  for i, run in ipairs(lab.q:get(id or "j").history or {}) do
    runs[i] = ("%d %s %s"):format(run.attempt, run.outcome, run.step or "-")
  end
  return table.concat(runs, ", ")
end

local function messages(lab, id)
  local found = {}
  for i, line in ipairs((assert(lab.q:log(id or "j")))) do
    found[i] = line.message
  end
  return found
end

describe("a job's history", function()
  local lab = Lab.each_with_clock(before_each, after_each)

  it("is valid UTF-8 in a record, a parent and a log, wherever a long error is cut", function()
    local long = "x" .. ("é"):rep(5000) .. "x"
    assert(lab.q:enqueue("parent", {}, { id = "p", attempts = 1 }))
    lab:drain(function(_, job)
      if job.name == "parent" then
        job:await("all", { { "child", {}, { attempts = 1 } } })
      end
      return nil, long
    end)
    local texts = { lab:logged() }
    for _, job in ipairs((assert(lab.q:list("dead")))) do
      texts[#texts + 1] = job.error
    end
    assert.equal(3, #texts)
    for _, text in ipairs(texts) do
      assert.matches("é", text)
      assert.is_nil(text:gsub("é", ""):find("[\128-\255]"))
      assert.is_nil(text:find("\\xc3"))
    end
  end)

  it("cuts a long error between two characters", function()
    assert(lab.q:enqueue("job", {}, { id = "j" }))
    lab:drain(function()
      return jobq.fatal(("é"):rep(700))
    end)
    assert.equal(("é"):rep(498) .. "...", lab.q:get("j").history[1].error)
  end)

  it("has each run that did not succeed, through a retry and a later success", function()
    local runs = 0
    assert(lab.q:enqueue("job", {}, { id = "j", keep = 60, attempts = 3, timeout = 0.2 }))
    local worker = workflows.worker(lab, {
      job = function(_, job)
        runs = runs + 1
        assert(runs ~= 1, ("x"):rep(5000))
        while runs == 3 do
          jobq.sleep(0.01)
        end
        job:step("charge", function()
          return runs == 2 and jobq.later(1) or runs == 4 and jobq.fatal("timeout: of the bank")
        end)
      end,
    })
    assert(testing.drain(worker) and lab.q:retry("j") and testing.drain(worker))
    local job = lab.q:get("j")
    assert.same({ "done", "1 failed -, 2 timeout -, 3 failed charge" }, { job.state, history(lab) })
    assert.same({ 1000, "timeout: of the bank" }, { #job.history[1].error, job.history[3].error })
    assert.matches(":%d+:%x+$", job.history[1].worker)
    assert.near(lab:now(), job.history[1].ended_at, 30)
  end)

  it("has the last 20, and none of a job that gets other arguments", function()
    assert(lab.q:enqueue("job", {}, { id = "j", attempts = 99 }))
    lab:drain(function(_, job)
      job:log("a line")
      return jobq.retry("no", job.attempt < 25 and 0 or 600)
    end)
    assert.matches("^6 failed.* 25 failed %-$", history(lab))
    assert(lab.q:enqueue("job", { n = 1 }, { id = "j", replace = true }))
    assert.same({ "", {} }, { history(lab), messages(lab) })
  end)

  it("goes to an equal follow-up that takes over, with the log", function()
    assert(lab.q:enqueue("job", {}, { id = "j", dedup = 0 }))
    lab:drain(function(_, job)
      job:log("first")
      assert(lab.q:enqueue("job", {}, { id = "j", dedup = 0 }))
      return jobq.retry("no", 600)
    end)
    assert.same({ "1 failed -", { "first" } }, { history(lab), messages(lab) })
  end)

  it("has a run that a stop has interrupted", function()
    assert(lab.q:enqueue("job", {}, { id = "j" }))
    local process = lab:worker([[note("began", "") while true do jobq.sleep(0.01) end]], { grace = 0.05 })
    lab:await_notes("began")
    process:signal("TERM")
    process:wait()
    assert.equal("1 interrupted -", history(lab))
  end)

  it("has the failure of a whole batch, which uses no attempt", function()
    assert(lab.q:enqueue("job", {}, { id = "j" }) and lab.q:enqueue("job", {}, { id = "k" }))
    assert(testing.drain(lab.client:worker({ queues = { "q" } }):handle_batch("job", function(jobs)
      jobs[1]:log(#jobs)
      return jobq.fatal("no")
    end, { wait = 0.2 })))
    assert.same({ "1 failed -, 1 failed -", { "2", "1" } }, { history(lab), messages(lab) })
  end)

  for name, concurrency in pairs({ alone = 1, ["among others"] = 3 }) do
    it(("has a kill of a job that runs %s, and the log has the lines before it"):format(name), function()
      assert(lab.q:enqueue("job", {}, { id = "j" }))
      local body = [[job:log("about to spin") job:step("spin", function() while true do end end)]]
      local process = lab:worker(body, { lease = 1, concurrency = concurrency })
      Lab.eventually(function()
        return messages(lab)[1] and lab.q:get("j").checkpoints
      end)
      process:kill()
      Lab.eventually(function()
        lab.clock:step(2)
        lab:drain(function()
          return jobq.later(600)
        end)
        return lab.q:get("j").history
      end)
      assert.same({ "1 crashed spin", { "about to spin" } }, { history(lab), messages(lab) })
      assert.matches(":" .. process.pid .. ":", lab.q:get("j").history[1].worker)
    end)
  end
end)

describe("a job's log", function()
  local lab = Lab.each(before_each, after_each)

  it("has the lines of every run, as text, and goes with the record", function()
    assert(lab.q:enqueue("job", {}, { id = "j", keep = 60 }))
    lab:drain(function(_, job)
      job:log(job.attempt == 1 and "\0\255\n" or { password = "secret", n = 1 })
      job:log(job.attempt == 1 and "" or ("x"):rep(8191) .. "é")
      return job.attempt == 1 and jobq.retry("no", 0)
    end)
    local lines = lab.q:log("j")
    assert.same(
      { "\0\255\n", "", 2, 8191 },
      { lines[1].message, lines[2].message, lines[3].attempt, #lines[4].message }
    )
    assert.matches("^{n = 1, password = [^s]*}$", lines[3].message)
    assert.near(lab:now(), lines[1].at, 30)
    assert(lab.q:delete("j"))
    assert.equal("not_found", (Lab.code(lab.q:log("j"))))
  end)

  it("keeps the newest 1,000 lines or 64 KiB of a handler that logs in a tight loop, with bounded traffic", function()
    assert(lab.q:enqueue("job", { size = 1 }, { id = "j", keep = 60 }))
    assert(lab.q:enqueue("job", { size = 1024 }, { id = "k", keep = 60 }))
    local function received()
      return lab:redis("INFO", "stats"):match("total_net_input_bytes:(%d+)") + 0
    end
    local before, began = received(), lab:now()
    lab:drain(function(args, job)
      for n = 1, 300000 do
        job:log(args.size == 1 and tostring(n) or ("%06d"):format(n) .. ("x"):rep(1018))
      end
    end)
    assert.is_true(received() - before < (lab:now() - began + 1) * 1e6)
    local short, long = messages(lab, "j"), messages(lab, "k")
    assert.same({ 1000, "299001", "300000" }, { #short, short[1], short[1000] })
    assert.same({ 64, "299937" }, { #long, long[1]:sub(1, 6) })
  end)

  it("has each line once, although replies are lost", function()
    local proxy = lab:proxy(lab.server.port)
    local body = [[for n = 1, 40 do job:log(n) core.sleep(0.02) end await("go")]]
    lab:worker(body, { client = { url = proxy.url, timeout = 0.5 } })
    assert(lab.q:enqueue("job", {}, { id = "j", keep = 60 }))
    for cuts = 1, 2 do
      Lab.eventually(function()
        return #messages(lab) >= cuts
      end)
      proxy.order("drop " .. loader.pattern("sync"))
      Lab.eventually(function()
        return proxy.cuts() >= cuts
      end)
    end
    lab:release("go")
    assert(lab.q:wait("j", 60))
    assert.same({ 40, "40" }, { #messages(lab), messages(lab)[40] })
  end)

  it("has the last lines of a run that was cancelled", function()
    assert(lab.q:enqueue("job", {}, { id = "j", keep = 60 }))
    lab:drain(function(_, job)
      assert(lab.q:cancel("j"))
      job:log("stopping")
    end)
    assert.same({ "stopping" }, messages(lab))
  end)

  it("is reported by testing.call", function()
    local worker = testing.client():worker({ queues = { "q" } }):handle("job", function(_, job)
      job:log(job.tags[1])
    end)
    local line = testing.call(worker, "job", {}, { tags = { "t" }, attempt = 2, report = true }).log[1]
    assert.same({ "t", 2 }, { line.message, line.attempt })
  end)
end)

describe("q:watch", function()
  local lab = Lab.each(before_each, after_each)

  for _, partitions in ipairs({ 1, 3 }) do
    it(
      ("gives the record now and after each change, until it has ended, on %d partitions"):format(partitions),
      function()
        assert(lab.q:configure({ partitions = partitions }))
        assert(lab.q:enqueue("job", {}, { id = "j", keep = 60, delay = 0.3, group = "g" }))
        local seen, calls = {}, loader.count_calls(lab.server)
        for job in assert(lab.q:watch("j", 60)) do
          table.insert(seen, job.state .. (job.progress or ""))
          if job.state == "waiting" then
            assert.is_true(loader.count_calls(lab.server) - calls < 25)
            lab:worker([[for n = 1, 2 do await("gate" .. n + 2) job:progress(n) end await("gate5") return "r"]])
          end
          lab:release("gate" .. #seen)
        end
        assert.equal("delayed waiting running running1 running2 done2", table.concat(seen, " "))
      end
    )
  end

  it("never ends on the record of an older copy", function()
    assert(lab.q:enqueue("job", { n = 1 }, { id = "j", dedup = 0 }))
    lab:drain(jobq.fatal)
    assert(lab.q:enqueue("job", { n = 2 }, { id = "j", keep = 60 }))
    local changes = assert(lab.q:watch("j", 60))
    assert.equal("waiting", changes().state)
    assert(lab.q:enqueue("job", { n = 3 }, { id = "j", replace = true }))
    lab:drain()
    assert.equal("not_found", Lab.code(changes()))
  end)

  it("is refused as q:wait is, and ends at its timeout", function()
    assert(lab.q:enqueue("job", {}, { id = "unkept" }) and lab.q:enqueue("job", {}, { id = "j", keep = 60 }))
    assert.same({ "not_found", "invalid" }, { Lab.code(lab.q:watch("none", 1)), (Lab.code(lab.q:watch("unkept", 1))) })
    assert.error_matches(function()
      lab.q:watch("j")
    end, "the timeout must be")
    local changes = assert(lab.q:watch("j", 0.05))
    assert.same({ "waiting", "timeout" }, { changes().state, (Lab.code(changes())) })
    assert.is_nil(changes())
  end)

  it("stays with its copy while another follows it", function()
    assert(lab.q:enqueue("job", { n = 1 }, { id = "j", keep = 60, dedup = 0 }))
    local changes = assert(lab.q:watch("j", 60))
    assert(changes())
    lab:drain(function(_, job)
      assert(lab.q:enqueue("job", { n = 2 }, { id = "j", keep = 60, dedup = 0, delay = 600 }))
      assert.same({ "running", { n = 1 } }, { changes().state, job.args })
    end)
    local last = changes()
    assert.same({ "done", { n = 1 } }, { last.state, last.args, changes() })
  end)
end)
