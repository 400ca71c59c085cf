local Lab = require("spec.support.lab")
local core = require("jobq.core")
local testing = require("jobq.testing")
local work = require("spec.support.work")
local workflows = require("spec.support.workflows")

-- It starts a second process in its group, and notes both.
local FAMILY = [[job:exec({ "sh", "-c", 'sleep 600 & echo pids $$ $! >>"$0"; wait', DIR .. "/ledger" })]]

for _, slots in ipairs({ 1, 3 }) do
  describe(("job:exec, in a worker with %d slots,"):format(slots), function()
    local lab = Lab.each(before_each, after_each)

    local function in_handler(fn)
      local results
      assert(lab.q:enqueue("job", {}, { dedup = false, attempts = 1, keep = 60 }))
      workflows.burst(lab, {
        job = function(_, job)
          results = { pcall(fn, job) }
        end,
      }, { concurrency = slots })
      assert(results[1], results[2])
      return (table.unpack or unpack)(results, 2, 5)
    end

    local function exec(...)
      local argv, options = ...
      return in_handler(function(job)
        return job:exec(argv, options)
      end)
    end

    it("passes arguments with no shell, and takes an environment and a folder", function()
      assert.equal("a b|$HOME;|7|0.5|", (exec({ "printf", "%s|", "a b", "$HOME;", 7.0, 0.5 })))
      local options = { env = { ADDED = "x y", HOME = false }, cwd = lab.dir }
      assert.equal("x y,unset," .. lab.dir .. "\n", (exec({ "sh", "-c", 'echo "$ADDED,${HOME-unset},$PWD"' }, options)))
      assert.equal("", (exec({ "cat" })))
      local id = core.unpack("\211\17\34\16\244\125\233\129\21")
      assert.equal("1234567890123456789 1700000000.125\n", (exec({ "echo", id, 1700000000.125 })))
    end)

    it("moves large input, output and errors at once, and minds no input that is left unread", function()
      local input = ("0123456789\0"):rep(700000)
      assert.is_true(exec({ "tee", "/dev/stderr" }, { input = input }) == input)
      assert.equal("01", (exec({ "head", "-c", 2 }, { input = input })))
    end)

    it("says how a program has failed", function()
      local _, message, code, status = exec({ "sh", "-c", "seq 100000 >&2; echo no ink >&2; exit 3" })
      assert.matches("^the program 'sh' exited with status 3: .*\n100000\nno ink$", message)
      assert.same({ "exit", 3, true }, { code, status, #message < 2100 })
      assert.same({ nil, "the program 'sh' was ended by signal 15", "signal", 15 }, { exec({ "sh", "-c", "kill $$" }) })
      assert.same(
        { nil, "the program 'no-such-program' cannot be run: No such file or directory", "not_found" },
        { exec({ "no-such-program" }) }
      )
      assert.matches("in the folder '/nowhere'", (select(2, exec({ "true" }, { cwd = "/nowhere" }))))
      local text = Lab.write(lab:path(), "echo a shell ran this")
      assert.matches("Permission denied", (select(2, exec({ text }))))
      lab:shell("chmod +x " .. text)
      assert.matches("Exec format error", (select(2, exec({ text }))))
      assert.equal("too_big", (select(3, exec({ "yes" }))))
      assert.same({ "a", "too_big" }, {
        exec({ "printf", "a" }, { max_output = 1 }),
        (select(3, exec({ "printf", "ab" }, { max_output = 1 }))),
      })
    end)

    it("names what is wrong with a call", function()
      for expected, call in pairs({
        ["the program with its arguments must be a list"] = { "ls -l" },
        ["word 2 of the command must be .* got a zero byte"] = { { "echo", "a\0b" } },
        ["word 2 of the command must be .* got nil"] = { { "echo", nil, "x" } },
        ["unknown option 'stdin'"] = { { "cat" }, { stdin = "" } },
        ["option 'env' must be"] = { { "env" }, { env = { "A=b" } } },
      }) do
        assert.error_matches(function()
          exec(call[1], call[2])
        end, expected)
      end
    end)

    it("leaves no descriptor, no zombie and nothing that runs in the background", function()
      local function held()
        local mine = "/proc/" .. core.pid()
        local count = lab:shell(("ls -l %s/fd | grep -c 'pipe\\|pidfd'"):format(mine))
        return { count, Lab.read(("%s/task/%d/children"):format(mine, core.pid())) }
      end
      local before, after, stray = in_handler(function(job)
        local first = held()
        for _, argv in ipairs({ { "true" }, { "false" }, { "no-such-program" }, { "yes" } }) do
          job:exec(argv, { input = "x", max_output = 10 })
        end
        return first, held(), job:exec({ "sh", "-c", "sleep 600 & printf $!" })
      end)
      assert.same(before, after)
      work.await_end({ stray })
    end)

    for name, case in pairs({
      ["a timeout"] = { timeout = 0.5, state = "dead" },
      ["a cancel"] = { cancels = true, state = "cancelled" },
      ["the end of grace"] = { signal = "TERM", state = "waiting" },
      ["the worker's death"] = { signal = "KILL", state = "running" },
    }) do
      it("ends the whole process group at " .. name, function()
        assert(lab.q:enqueue("job", {}, { id = "j", timeout = case.timeout, attempts = 1, keep = 60 }))
        local worker = lab:worker(FAMILY, { concurrency = slots, grace = 0.1 })
        local pids = { lab:await_notes("pids", 1)[1]:match("(%d+) (%d+)") }
        assert(not case.cancels or lab.q:cancel("j"))
        if case.signal then
          worker:signal(case.signal)
        end
        work.await_end(pids)
        Lab.eventually(function()
          return lab.q:get("j").state == case.state
        end)
        assert(case.signal or lab.q:enqueue("job") and lab:await_notes("pids", 2))
      end)
    end
  end)
end

describe("job:exec", function()
  local lab = Lab.each(before_each, after_each)

  it("runs as many programs at once as the worker has slots", function()
    assert(lab.q:enqueue_many(Lab.numbered(8)))
    local meet = 'echo >>"$0"; until [ $(wc -l <"$0") = 8 ]; do sleep 0.01; done'
    workflows.burst(lab, {
      job = function(_, job)
        return job:exec({ "sh", "-c", meet, lab.dir .. "/met" })
      end,
    }, { concurrency = 8 })
    assert.equal(8, lab.q:stats().totals.done)
  end)

  it("ends a program whose first act is to kill its worker", function()
    local body = [[job:exec({ "sh", "-c", 'echo pid $$ >>"$0"; kill -9 $PPID; exec sleep 600', DIR .. "/ledger" })]]
    for n = 1, 20 do
      assert(lab.q:enqueue("job", { n = n }))
      lab:worker(body, { lease = 600 }):wait()
    end
    work.await_end(lab:await_notes("pid", 20))
  end)

  it("waits for a descriptor at the limit of open files", function()
    assert(lab.q:enqueue_many(Lab.numbered(60, { attempts = 1 })))
    local limited = { "/bin/sh", "-c", 'ulimit -n 64 && exec "$0" "$@"', Lab.LUA }
    lab:worker([[return job:exec({ "sleep", 0.05 })]], { concurrency = 30, interpreter = limited })
    lab:await_stat("done", 60)
    assert.equal(0, lab.q:stats().dead)
  end)

  it("works in a step, in a batch and in testing.call, and not after the run", function()
    local kept
    local worker = workflows.worker(lab, {
      stepped = function(_, job)
        kept = job
        return job:step("run", function()
          return job:exec({ "printf", "step" })
        end)
      end,
    })
    worker:handle_batch("batched", function(jobs)
      jobs[2]:resolve(jobs[2]:exec({ "printf", "batch" }))
    end)
    assert.equal("step", testing.call(worker, "stepped"))
    for id, name in ipairs({ "batched", "batched", "stepped" }) do
      assert(lab.q:enqueue(name, {}, { id = id, keep = 60 }))
    end
    assert(worker:run({ burst = true }))
    assert.same({ "batch", "step" }, { lab.q:get(2).result, lab.q:get(3).result })
    assert.error_matches(function()
      kept:exec({ "true" })
    end, "job:exec is for a handler, while that runs")
  end)
end)
