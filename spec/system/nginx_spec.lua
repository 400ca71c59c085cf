-- Calls from request handlers: the API and its connections (docs/openresty.md).
local Lab = require("spec.support.lab")
local Nginx = require("spec.support.nginx")

describe("inside nginx", function()
  local lab = Lab.each(before_each, after_each)

  describe("a handler", function()
    it("enqueues the job that plain Lua would, and reads its result", function()
      local nginx = Nginx.start(lab)
      local enqueue = [[return q:enqueue("sum", { a = 1, b = { 2.5, "\0\255" } }, { keep = 60 })]]
      local id = lab.q:id("sum", { a = 1, b = { 2.5, "\0\255" } })
      assert.same({ id, "queued" }, { nginx:run(enqueue) })
      assert.same({ id, "duplicate" }, { nginx:run(enqueue) })
      lab:drain(function(args)
        return { args.a + args.b[1], args.b[2] }
      end)
      assert.same({ 3.5, "\0\255" }, nginx:run(("return q:get(%q).result"):format(id)))
      assert.equal("", nginx:complaints())
    end)

    it("carries jobs and replies far larger than nginx's socket buffer", function()
      local nginx = Nginx.start(lab)
      assert.is_true(nginx:run([[
        local text = ("0123456789"):rep(300000)
        return q:get((assert(q:enqueue("big", { text = text })))).args.text == text
      ]]))
      local last, waiting = nginx:run([[
        local jobs = {}
        for i = 1, 5000 do jobs[i] = { "job", { n = i } } end
        local _, statuses = assert(q:enqueue_many(jobs))
        return statuses[5000], q:stats().waiting
      ]])
      assert.same({ "queued", 5001 }, { last, waiting })
    end)

    it("inspects, cancels, retries and purges", function()
      local nginx = Nginx.start(lab)
      nginx:run([[for id = 1, 3 do assert(q:enqueue("job", nil, { id = id, attempts = 1 })) end]])
      lab:drain(function()
        error("broken")
      end)
      assert.same({ "q" }, nginx:run("return client:queues()"))
      assert.same({}, nginx:run("return client:workers()"))
      assert.equal(3, nginx:run("return #q:list('dead')"))
      assert.same({ true, "waiting" }, { nginx:run("return q:retry(1), q:get(1).state") })
      assert.same({ true, 0 }, { nginx:run("return q:cancel(1), q:stats().waiting") })
      assert.equal("not_found", Lab.code(nginx:run("return q:cancel(1)")))
      assert.same({ true, 2, 2 }, { nginx:run("return q:forget(2), q:retry_dead(), q:purge('waiting')") })
      assert.equal(0, lab.q:stats().waiting)
      assert.equal("", nginx:complaints())
    end)

    it("pauses, configures, schedules and debounces", function()
      local nginx = Nginx.start(lab)
      assert.is_true(nginx:run("return q:pause() and q:configure({ max_waiting = 1 })"))
      assert.is_true(lab.q:stats().paused)
      assert.equal("queue_full", Lab.code(nginx:run("assert(q:enqueue('a')) return q:enqueue('b')")))
      assert.is_true(nginx:run("return q:resume() and q:configure({ max_waiting = false })"))
      assert.equal(1, #lab:drain())
      assert.is_true(nginx:run("return q:schedule('nightly', { cron = '0 3 * * *', name = 'tidy' })"))
      assert.same(lab.q:schedules(), nginx:run("return q:schedules()"))
      assert.same({ true, {} }, { nginx:run("return q:unschedule('nightly'), q:schedules()") })
      local debounce = "return select(2, q:enqueue('index', nil, { debounce = 60 }))"
      assert.same({ "queued", "replaced" }, { nginx:run(debounce), (nginx:run(debounce)) })
      assert.equal("", nginx:complaints())
    end)

    it("cannot run a worker", function()
      local ok, message = Nginx.start(lab):run([[
        local worker = client:worker({ queues = { "q" } })
        worker:handle("*", print)
        return pcall(worker.run, worker)
      ]])
      assert.is_false(ok)
      assert.matches("nginx", message)
    end)
  end)

  describe("connections", function()
    it("are reused, over a Unix socket too", function()
      local nginx = Nginx.start(lab, { client = { url = "unix://" .. lab.server.socket } })
      local handler = nginx:handler("return q:enqueue('job', { n = input }) and q:stats().waiting")
      local before = Nginx.info(lab, "total_connections_received")
      for i = 1, 20 do
        assert.equal(i, Nginx.results(handler(i)))
      end
      assert.equal(2, Nginx.info(lab, "total_connections_received") - before) -- nginx's, and the one that asks
    end)

    it("never mix databases, users or passwords", function()
      lab:redis("ACL", "SETUSER", "reader", "on", ">right", "~*", "+@all", "-@scripting")
      local nginx = Nginx.start(lab)
      local outcomes = nginx:run([[
        local address, outcomes = app.options.url:match("//(.*)"), {}
        for _ = 1, 2 do
          for _, form in ipairs({ "%s/0", "%s/1", "reader:right@%s", "reader:wrong@%s" }) do
            local id, said = jobq.new({ url = "redis://" .. form:format(address) }):queue("q"):enqueue("job")
            outcomes[#outcomes + 1] = id and said or said:match("NOPERM") or said:match("refused the login") or said
          end
        end
        return outcomes
      ]])
      local refusals = ",NOPERM,refused the login"
      assert.equal("queued,queued" .. refusals .. ",duplicate,duplicate" .. refusals, table.concat(outcomes, ","))
    end)

    it("are dropped after a timeout, so that nobody reads a stale reply", function()
      local nginx = Nginx.start(lab, { init = "app.hasty = jobq.new({ url = app.options.url, timeout = 0.1 })" })
      nginx:run("q:enqueue('first', nil, { id = 1 }) q:enqueue('second', nil, { id = 2 }) q:get(1)")
      assert(require("jobq.process").kill(lab.server.pid, "STOP"))
      assert.equal("unavailable", Lab.code(nginx:run("return app.hasty:queue('q'):get(1)")))
      assert(require("jobq.process").kill(lab.server.pid, "CONT"))
      assert.equal("second", nginx:run("return q:get(2).name"))
    end)

    it("that have all gone silent cost one call half of its time, and fail none", function()
      local proxy = lab:proxy()
      local nginx = Nginx.start(lab, { client = { url = proxy.url, timeout = 2 } })
      nginx:run([[
        local threads = {}
        for i = 1, 8 do threads[i] = ngx.thread.spawn(q.stats, q) end
        for i = 1, 8 do assert(select(2, ngx.thread.wait(threads[i]))) end
      ]])
      proxy.order("silence")
      for id = 1, 3 do
        assert.same({ tostring(id), "queued" }, { nginx:run(("return q:enqueue('job', nil, { id = %d })"):format(id)) })
      end
      assert.equal(1, select(2, nginx:complaints():gsub("timed out", "")))
    end)

    it("come back after Redis restarts", function()
      local nginx = Nginx.start(lab)
      assert.equal("queued", select(2, nginx:run("return q:enqueue('job')")))
      lab.server:restart()
      assert.equal("queued", select(2, nginx:run("return q:enqueue('job')")))
    end)

    it("are not used up by requests that were aborted while they held or awaited one", function()
      local nginx = Nginx.start(lab, { http = "lua_check_client_abort on;" })
      nginx:run("return q:enqueue('job', nil, { id = 1 })")
      lab:redis("CLIENT", "PAUSE", 60000, "WRITE")
      local get = nginx:handler("return q:get(1).name")
      nginx:hang_up(nginx:begin_many(get, 100))
      lab:redis("CLIENT", "UNPAUSE")
      assert.same({ job = 100 }, Nginx.tally(nginx:begin_many(get, 100)))
    end)

    it("to a host name say that nginx needs a resolver", function()
      local nginx = Nginx.start(lab, { client = { url = "redis://:secret@localhost:" .. lab.server.port } })
      local code, message = Lab.code(nginx:run("return q:enqueue('job')"))
      assert.equal("unavailable", code)
      assert.matches("'resolver' directive", message)
      assert.not_matches("secret", message)
    end)
  end)
end)
