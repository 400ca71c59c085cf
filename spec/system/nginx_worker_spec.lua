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

  it("fails only the job whose handler yields out of turn, exits, or raises no string", function()
    start(
      "concurrency = 4",
      [[
      worker:handle("yield", function() coroutine.yield() end)
      worker:handle("table", function() error({ code = 7 }) end)
      worker:handle("exit", function() ngx.exit(0) end)
      worker:handle("job", function() ngx.sleep(0.2) end)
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
    assert.same({ done = 3, died = 2 }, { done = lab.q:stats().totals.done, died = lab.q:stats().totals.died })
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
      ngx.timer.at(0, function() ngx.sleep(1.5) end)
      worker:handle("job", function() end)
    ]],
      { http = "lua_max_running_timers 1;" }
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
