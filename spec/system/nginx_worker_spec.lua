-- A worker in the background of nginx (docs/openresty.md).
local Lab = require("spec.support.lab")
local Nginx = require("spec.support.nginx")
local groups = require("spec.support.groups")

local WORKER = [[
init_worker_by_lua_block {
  local app = require("app")
  local jobq, core, q = app.jobq, app.core, app.q
  local function note(...)
    local ledger = assert(io.open(%q, "a"))
    ledger:write(table.concat({ ... }, " ") .. "\n")
    ledger:close()
  end
  local worker = app.client:worker({ queues = { "q" }, %s })
  app.worker = worker
  %s
  assert(worker:start())
}
]]

describe("a worker in nginx", function()
  local lab = Lab.each(before_each, after_each)

  local function start(options, setup, more)
    more = more or {}
    more.http = (more.http or "") .. WORKER:format(lab.dir .. "/ledger", options, setup)
    return Nginx.start(lab, more)
  end

  local function count_distinct(notes)
    local seen, count = {}, 0
    for _, note in ipairs(notes) do
      count = count + (seen[note] and 0 or 1)
      seen[note] = true
    end
    return count
  end

  it("runs prepared jobs, receives, a step's own timeout and undos", function()
    start(
      "concurrency = 4",
      [[worker:handle("order", function(_, job)
        job:undo("u", { "undo" })
        local value = job:receive("wait", "go")
        job:step("slow", function() note("heard", value) ngx.sleep(600) end, { timeout = 0.05, attempts = 1 })
      end)
      local line = q:prepare("order", {}, { id = "o" })
      worker:handle("start", function() assert(app.client:enqueue_prepared({ line })) end)
      worker:handle("tell", function() assert(q:signal("go", "now")) end)
      worker:handle("undo", function(_, job) note("undone", job.parent.id) end)]]
    )
    assert(lab.q:enqueue("start"))
    lab:await_stat("blocked", 1)
    assert(lab.q:enqueue("tell"))
    lab:await_notes("undone")
    assert.same({ "heard now", "undone o" }, lab:notes())
    assert.matches("still running after 0.05 s", lab.q:get("o").error)
  end)

  it("stores a job's log and history", function()
    start("", [[worker:handle("job", function(_, job) job:log(job.tags[1]) ngx.sleep(600) end)]])
    assert(lab.q:enqueue("job", {}, { id = "j", tags = { "t" }, timeout = 2, attempts = 1 }))
    Lab.eventually(function()
      return lab.q:log("j")[1]
    end)
    lab:await_stat("dead", 1)
    assert.same({ "t", "timeout" }, { lab.q:log("j")[1].message, lab.q:get("j").history[1].outcome })
  end)

  it("runs steps, sleeps and children", function()
    local nginx = start(
      "concurrency = 10",
      [[
      worker:handle("job", function(args, job)
        local n = job:step("first", function() ngx.sleep(0.001) note("step", args.n) return args.n end)
        job:sleep("nap", 0.01)
        return table.concat(job:await("two", { { "child", { n = n } }, { "child", { n = -n } } }), " ")
      end)
      worker:handle("child", function(args) ngx.sleep(0.001) return 2 * args.n end)
    ]]
    )
    for n, id in ipairs((assert(lab.q:enqueue_many(Lab.numbered(30, { keep = 60 }))))) do
      assert.equal(2 * n .. " " .. -2 * n, assert(lab.q:wait(id, 30)).result)
    end
    assert.same({ 30, 90, "" }, { #lab:notes("step"), lab.q:stats().totals.done, nginx:complaints() })
  end)

  it("runs handlers side by side, which use cosockets, progress, middleware and events", function()
    local nginx = start(
      "concurrency = 50",
      [[
      local running = 0
      worker:use(function(job, run) note("wrapped", job.id) return run() end)
      worker:on("done", function(job, result) ngx.sleep(0.001) note("done", result) end)
      worker:handle("job", function(args, job)
        running = running + 1
        while running < 50 do ngx.sleep(0.01) end
        assert(job:progress(0.5))
        return q:get(job.id).progress * args.n
      end)
    ]]
    )
    local ids = assert(lab.q:enqueue_many(Lab.numbered(50, { keep = 60 })))
    assert.equal(2, lab.q:wait(ids[4], 30).result)
    assert.same({ 50, 50 }, { #lab:await_notes("done", 50), #lab:notes("wrapped") })
    assert.same({ 50, "" }, { lab.client:workers()[1].concurrency, nginx:complaints() })
  end)

  it("ends a waiting handler at its timeout, even inside its own coroutine, and disturbs no other", function()
    start(
      "concurrency = 4",
      [[
      worker:handle("sleep", function() ngx.sleep(600) end)
      worker:handle("nested", function() coroutine.wrap(function() ngx.sleep(600) end)() end)
      worker:handle("resumed", function() coroutine.wrap(function() ngx.sleep(0.6) end)() note("late", "") end)
      worker:handle("sound", function() ngx.sleep(1) end)
    ]]
    )
    for _, name in ipairs({ "sleep", "nested", "resumed", "sound" }) do
      assert(lab.q:enqueue(name, {}, { id = name, attempts = 1, timeout = name == "sound" and 60 or 0.3 }))
    end
    lab:await_stat("died", 3)
    lab:await_stat("done", 1)
    assert.matches("^timeout", lab.q:get("nested").error)
    assert(lab.q:enqueue_many({ { "sound", { n = 1 } }, { "sound", { n = 2 } } }))
    assert.equal(3, lab:await_stat("done", 3).totals.died)
  end)

  it("leaves nothing of a job running after its timeout, whatever it waits for, and nginx sound", function()
    local nginx = start(
      "concurrency = 50",
      [[
      local semaphore = require("ngx.semaphore")
      local function read_slowly()
        local socket = ngx.socket.tcp()
        assert(socket:connect("127.0.0.1", SLOW_PORT))
        socket:send("GET /slow HTTP/1.0\r\n\r\n")
        return socket:receive("*a")
      end
      local waits = {
        read_slowly,
        function() ngx.sleep(0.4) end,
        function() jobq.sleep(0.4) end,
        function() semaphore.new():wait(0.4) end,
        function() q:wait("never", 0.4) end,
      }
      local function nested(wait) return function() coroutine.wrap(function() wait() note("late", "") end)() end end
      local places = {
        function(wait) wait() end,
        function(wait) nested(wait)() end,
        function(wait) nested(nested(wait))() end,
        function(wait) ngx.thread.wait(ngx.thread.spawn(function() wait() note("late", "") end)) end,
        function(wait) ngx.thread.wait(ngx.thread.spawn(nested(wait))) end,
      }
      worker:handle("job", function(args)
        places[args.n % #places + 1](waits[math.floor(args.n / #places) % #waits + 1])
        note("late", "")
      end)
      worker:handle("kept", function()
        ngx.ctx = {}
        local held = { EARLY_CREATE(function() EARLY_SLEEP(0.4) ngx.sleep(0.2) note("late", "") end) }
        ngx.thread.wait(ngx.thread.spawn(function() coroutine.resume(held[1]) end))
      end)
      worker:handle("sound", function() ngx.sleep(1) end)
    ]],
      {
        init = ("EARLY_SLEEP, EARLY_CREATE, SLOW_PORT = ngx.sleep, coroutine.create, %d"):format(Nginx.start(lab, {
          server = [[location = /slow { content_by_lua_block { ngx.say("a") ngx.flush() ngx.sleep(0.4) } }]],
        }).port),
      }
    )
    assert(lab.q:enqueue("job", {}, { id = "never", delay = 600, keep = 60 }))
    assert(lab.q:enqueue_many(Lab.numbered(100, { attempts = 1, timeout = 0.1 })))
    assert(lab.q:enqueue("kept", {}, { attempts = 1, timeout = 0.1 }))
    local pids = nginx:worker_pids()
    lab:await_stat("died", 101)
    assert(lab.q:enqueue("sound"))
    lab:await_stat("done", 1)
    assert.same({ pids, {} }, { nginx:worker_pids(), lab:notes("late") })
    assert.is_true(nginx:run("return ngx.timer.running_count()") < 5)
  end)

  it("survives timeouts of coroutines that wait for a connection of the pool", function()
    local nginx = start(
      "concurrency = 50",
      ([[
      local far = jobq.new({ url = %q, timeout = 10 }):queue("far")
      worker:handle("job", function() coroutine.wrap(function() while true do far:stats() end end)() end)
    ]]):format(lab:delay(400).url)
    )
    local pids = nginx:worker_pids()
    assert(lab.q:enqueue_many(Lab.numbered(50, { attempts = 1, timeout = 0.2 })))
    lab:await_stat("died", 50)
    Lab.eventually(function()
      return nginx:run("return ngx.timer.running_count()") < 5
    end)
    assert.same(pids, nginx:worker_pids())
  end)

  it("survives ngx.exit beside a sleeping coroutine, and records an error in coroutine.wrap", function()
    local nginx = start(
      "concurrency = 2",
      [[
      worker:handle("exit", function()
        ngx.thread.spawn(function() coroutine.wrap(function() ngx.sleep(0.1) note("late", "") end)() end)
        ngx.exit(0)
      end)
      worker:handle("raise", function() coroutine.wrap(function() error("inside", 0) end)() end)
      worker:handle("sound", function() ngx.sleep(0.3) end)
    ]]
    )
    local pids = nginx:worker_pids()
    for _, name in ipairs({ "exit", "raise", "sound" }) do
      assert(lab.q:enqueue(name, {}, { id = name, attempts = 1 }))
    end
    lab:await_stat("done", 1)
    assert.matches("ngx.exit", lab.q:get("exit").error)
    assert.same({ "inside", {}, pids }, { lab.q:get("raise").error, lab:notes("late"), nginx:worker_pids() })
  end)

  it("lets a handler kill its light threads, and sleep and wait in its coroutines as usual", function()
    local nginx = start(
      "concurrency = 20",
      [[
      worker:handle("job", function()
        local semaphore = require("ngx.semaphore").new()
        ngx.thread.kill(ngx.thread.spawn(function() semaphore:wait(600) end))
        ngx.thread.kill(ngx.thread.spawn(function() ngx.sleep(600) end))
        coroutine.wrap(function()
          local began = ngx.now()
          ngx.sleep(0.12)
          assert(select(2, semaphore:wait(0.12)) == "timeout" and ngx.now() - began > 0.235)
          ngx.thread.spawn(function() ngx.sleep(0.07) semaphore:post(1) end)
          assert(semaphore:wait(600))
        end)()
      end)
    ]]
    )
    assert(lab.q:enqueue_many(Lab.numbered(40, { attempts = 1 })))
    lab:await_stat("done", 40)
    assert.is_true(nginx:run("return ngx.timer.running_count()") < 5)
  end)

  it("gives each job its own ngx.ctx and sockets", function()
    local nginx = start(
      "concurrency = 10",
      [[
      worker:handle("job", function(args)
        assert(not ngx.ctx.tenant)
        ngx.ctx.tenant = args.n
        ngx.ctx.db = ngx.socket.tcp()
        assert(ngx.ctx.db:connect("unix:" .. app.options.url:match("/.*"):gsub("^/+", "/")))
        ngx.ctx.db:send("BLPOP none 0.01\r\n")
        assert(ngx.ctx.db:receive())
        assert(ngx.ctx.tenant == args.n)
      end)
    ]],
      { client = { url = "unix://" .. lab.server.socket } }
    )
    assert(lab.q:enqueue_many(Lab.numbered(40, { attempts = 1 })))
    lab:await_stat("done", 40)
    assert.equal("", nginx:complaints())
  end)

  it("runs fewer jobs at once than nginx has timers, leaves some to the app, and names the directive", function()
    local nginx = start(
      "concurrency = 500",
      [[worker:handle("job", function() note("began", "") repeat ngx.sleep(0.05) until app.may_end end)]]
    )
    assert(lab.q:enqueue_many(Lab.numbered(600, { attempts = 1 })))
    lab:await_notes("began", 224)
    assert.is_true(nginx:run([[
      local ran = require("ngx.semaphore").new()
      ngx.timer.at(0, function() ran:post(1) end)
      return ran:wait(5)
    ]]))
    assert.same({ 224, 224 }, { #lab:notes("began"), lab.client:workers()[1].concurrency })
    nginx:run("app.may_end = true")
    lab:await_stat("done", 600)
    assert.matches("timers for 224 jobs at once, not 500: set lua_max_running_timers to 532", nginx:log())
  end)

  it("goes on when the app has taken the timers for a while", function()
    local nginx =
      start("concurrency = 4", [[worker:handle("job", function() end)]], { http = "lua_max_running_timers 40;" })
    lab:await_stat("workers", 1)
    nginx:run("for _ = 1, 40 do ngx.timer.at(0, function() repeat ngx.sleep(0.05) until app.may_end end) end")
    assert(lab.q:enqueue_many(Lab.numbered(10, { attempts = 1 })))
    nginx:await_log("no timer to spare, so fewer jobs run at once: raise lua_max_running_timers")
    nginx:run("app.may_end = true")
    lab:await_stat("done", 10)
  end)

  it("does not start in a privileged agent", function()
    local nginx = start("", [[require("ngx.process").type = function() return "privileged agent" end]])
    assert.same({ 0, 0 }, { nginx:run("ngx.sleep(0.1) return ngx.timer.pending_count(), ngx.timer.running_count()") })
  end)

  it("is quiet while it is idle, and logs an outage as an error", function()
    local proxy = lab:proxy()
    local nginx = start("", "", { client = { url = proxy.url, timeout = 1 } })
    lab:await_stat("workers", 1)
    require("jobq").sleep(2.5)
    assert.equal("", nginx:complaints())
    lab.server:kill()
    Lab.eventually(function()
      return nginx:log():find("%[error%][^\n]*jobq: cannot work on queue q")
    end)
  end)

  it("tells the other events to a listener that has called ngx.exit", function()
    start(
      "concurrency = 4",
      [[
      worker:handle("job", function() end)
      worker:on("done", function(job) note("done", job.args.n) if job.args.n % 2 == 0 then ngx.exit(0) end end)
    ]]
    )
    assert(lab.q:enqueue_many(Lab.numbered(6)))
    assert.equal(6, count_distinct(lab:await_notes("done", 6)))
  end)

  it("fails only the job whose handler yields out of turn, exits, or raises no string", function()
    start(
      "concurrency = 4",
      [[
      worker:handle("yield", function() coroutine.yield() end)
      worker:handle("table", function() error({ code = 7 }) end)
      worker:handle("exit", function() ngx.exit(0) end)
      worker:handle("job", function() note("began", "") ngx.sleep(0.2) end)
    ]]
    )
    assert(lab.q:enqueue_many(Lab.numbered(2)))
    for _, name in ipairs({ "yield", "table", "exit" }) do
      assert(lab.q:enqueue(name, {}, { id = name, attempts = 1 }))
    end
    Lab.eventually(function()
      local totals = lab.q:stats().totals
      return totals.done + totals.died == 5, totals.done .. " " .. totals.died
    end)
    assert.same({ "{code = 7}", 0 }, { lab.q:get("table").error, lab.q:stats().totals.retried })
    assert.matches("ngx.exit", lab.q:get("exit").error)
    assert.same({ 3, 2, 2 }, { lab.q:stats().totals.done, lab.q:stats().totals.died, #lab:notes("began") })
  end)

  it("runs each job once through five reloads under load, and lets the old processes exit", function()
    local nginx = start(
      "concurrency = 20",
      [[
      worker:handle("job", function(args) ngx.sleep(0.03) note("ran", args.n) end)
    ]],
      { workers = 2 }
    )
    assert(lab.q:enqueue_many(Lab.numbered(3000, { attempts = 1 })))
    lab:await_notes("ran", 50)
    local exited = {}
    for i = 1, 5 do
      exited[i] = nginx:reload()
      require("jobq").sleep(0.2)
    end
    lab:await_stat("done", 3000)
    for _, has_exited in ipairs(exited) do
      Lab.eventually(has_exited)
    end
    assert.same({ 3000, 3000, "" }, { #lab:notes("ran"), count_distinct(lab:notes("ran")), nginx:complaints() })
    lab:await_stat("workers", 2)
  end)

  it("gives running jobs their grace when nginx quits, and hands back the rest uncharged", function()
    local nginx = start(
      "concurrency = 4, grace = 1.5",
      [[
      worker:handle("job", function(args)
        note("began", "")
        repeat ngx.sleep(0.01) until args.n <= 2 and ngx.worker.exiting()
      end)
    ]]
    )
    assert(lab.q:enqueue_many(Lab.numbered(6)))
    lab:await_notes("began", 4)
    nginx:stop("QUIT")
    local stats = lab.q:stats()
    assert.same({ 2, 4, 0, 0 }, { stats.totals.done, stats.waiting, stats.totals.retried, stats.workers })
    assert.equal(4, #lab:notes("began"))
  end)

  it("says so when nginx has no timer to spare, and starts once it has", function()
    local nginx = start(
      "",
      [[
      for _ = 1, 3 do ngx.timer.at(0, function() ngx.sleep(1.5) end) end
      worker:handle("job", function() end)
    ]],
      { http = "lua_max_running_timers 3;" }
    )
    assert(lab.q:enqueue("job"))
    lab:await_stat("done", 1)
    assert.matches("no timer to spare for .* raise lua_max_running_timers", nginx:log())
  end)

  it("moves to a new timer without losing a job that is running, and stops when told", function()
    local nginx = start(
      "concurrency = 5",
      [[
      worker:handle("long", function() ngx.sleep(11.5) end)
      worker:handle("job", function(args) note("ran", args.n) end)
    ]]
    )
    assert(lab.q:enqueue("long", {}, { attempts = 1, id = "long" }))
    local count = 0
    repeat
      count = count + 1
      assert(lab.q:enqueue("job", { n = count }))
      require("jobq").sleep(0.01)
    until not lab.q:get("long")
    lab:await_stat("done", count + 1)
    assert.same({ count, "" }, { #lab:notes("ran"), nginx:complaints() })
    assert.is_true(nginx:run("return app.worker:stop()"))
    lab:await_stat("workers", 0)
  end)

  it("runs batches and ordered groups, which requests enqueue together and for later", function()
    assert(lab.q:configure({ ordered = true, partitions = 3 }))
    local nginx = start(
      "concurrency = 8",
      [[
      worker:handle_batch("job", function(jobs)
        ngx.sleep(0.001)
        for _, job in ipairs(jobs) do note(job.group, job.args.n) end
      end, { size = 10 })
    ]]
    )
    local handler = nginx:handler([[
      local enqueue = input % 2 == 0 and q.enqueue or q.enqueue_later
      for n = 1, 20 do assert(enqueue(q, "job", { n = n }, { group = input })) end
      return true
    ]])
    assert.same({ ["true"] = 10 }, Nginx.tally(nginx:begin_many(handler, 10)))
    lab:await_stat("done", 200)
    for group = 1, 10 do
      assert.equal("1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20", table.concat(lab:notes(tostring(group)), " "))
    end
    assert.same({}, groups.keys(lab))
  end)

  it("refuses run, and outside nginx start, naming the other", function()
    local nginx = Nginx.start(lab)
    assert.matches(
      "worker:start",
      nginx:run([[
      local worker = client:worker({ queues = { "q" } })
      return (select(2, pcall(worker.run, worker)))
    ]])
    )
    assert.error_matches(function()
      lab.client:worker({ queues = { "q" } }):start()
    end, "worker:run")
  end)
end)
