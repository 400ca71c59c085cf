-- Many requests at once: gathered enqueues, and q:wait (docs/openresty.md).
local Lab = require("spec.support.lab")
local Nginx = require("spec.support.nginx")
local loader = require("spec.support.loader")

describe("inside nginx", function()
  local lab = Lab.each(before_each, after_each)

  local function stall_redis()
    assert(lab.q:enqueue("job", nil, { id = "taken" }))
    lab:redis("CLIENT", "PAUSE", 60000, "WRITE")
  end

  describe("concurrent enqueues", function()
    it("of 1,000 equal requests on two workers give one job", function()
      local nginx = Nginx.start(lab, { workers = 2 })
      local handler = nginx:handler("return select(2, q:enqueue('job', { n = 1 }, { dedup = 600 })), ngx.worker.pid()")
      local connections, counts, pids = {}, { queued = 0, duplicate = 0 }, {}
      lab:redis("CLIENT", "PAUSE", 60000, "WRITE")
      for i = 1, 1000 do
        connections[i] = handler()
      end
      lab:redis("CLIENT", "UNPAUSE")
      for _, connection in ipairs(connections) do
        local status, pid = Nginx.results(connection)
        counts[status], pids[pid] = counts[status] + 1, true
      end
      assert.same({ queued = 1, duplicate = 999 }, counts)
      assert.truthy(next(pids, (next(pids))), "one worker took every request")
      assert.equal(1, #lab:drain())
      assert.equal("", nginx:complaints())
    end)

    it("share script calls, and each gets its own answer", function()
      local nginx = Nginx.start(lab)
      local handler = nginx:handler([[
        local jobs = {
          { "job", nil, { id = input } }, { "job", nil, { id = "taken" } },
          { "other", nil, { id = "taken" } }, { "job", { bad = print } },
        }
        local id, status, code = q:enqueue(unpack(jobs[(input - 1) % 4 + 1], 1, 3))
        return code or id .. " " .. status
      ]])
      stall_redis()
      local before = loader.count_calls(lab.server)
      local connections = nginx:begin_many(handler, 200)
      lab:redis("CLIENT", "UNPAUSE")
      for i, connection in ipairs(connections) do
        local expected = { i .. " queued", "taken duplicate", "conflict", "invalid" }
        assert.equal(expected[(i - 1) % 4 + 1], Nginx.results(connection))
      end
      assert.is_true(loader.count_calls(lab.server) - before <= 6)
      assert.equal(51, lab.q:stats().waiting)
    end)

    it("have two calls on their way at most, and a second only for a whole batch", function()
      local nginx = Nginx.start(lab)
      local handler = nginx:handler("return select(2, q:enqueue('job', { n = input }, { dedup = false }))")
      stall_redis()
      local connections = {}
      for _, step in ipairs({ { more = 1, calls = 1 }, { more = 19, calls = 1 }, { more = 100, calls = 2 } }) do
        table.move(nginx:begin_many(handler, step.more), 1, step.more, #connections + 1, connections)
        Lab.eventually(function()
          return Nginx.info(lab, "blocked_clients") >= step.calls
        end)
        nginx:run("ngx.sleep(0.05)")
        assert.equal(step.calls, Nginx.info(lab, "blocked_clients"))
      end
      lab:redis("CLIENT", "UNPAUSE")
      assert.same({ queued = 120 }, Nginx.tally(connections))
      assert.equal(121, lab.q:stats().waiting)
    end)

    it("do not make a lone request wait for company", function()
      local fastest = Nginx.start(lab):run([[
        local fastest = math.huge
        for i = 1, 500 do
          local began = core.now()
          assert(q:enqueue("job", { n = i }))
          fastest = math.min(fastest, core.now() - began)
        end
        return fastest
      ]])
      assert.is_true(fastest < 0.001, "even the fastest took a tick of nginx's clock")
    end)

    it("fail within the timeout while Redis is paused, and hold up no other request", function()
      local nginx = Nginx.start(lab, { client = { timeout = 1.5 } })
      stall_redis()
      local handler = nginx:handler([[
        local began = core.now()
        local _, _, code = q:enqueue("job", nil, { id = input })
        app.ended = true
        return code, core.now() - began
      ]])
      local connections, codes = nginx:begin_many(handler, 50), {}
      assert.equal("meanwhile", nginx:run("return app.ended and 'afterwards' or 'meanwhile'"))
      for i, connection in ipairs(connections) do
        local code, took = Nginx.results(connection)
        assert.is_true(took > 1.2 and took < 3, took)
        codes[i] = code
      end
      lab:redis("CLIENT", "UNPAUSE")
      assert.equal("queued", select(2, nginx:run("return q:enqueue('last')")))
      for i, code in ipairs(codes) do
        assert.is_true(code == "unknown" or code == "unavailable" and not lab.q:get(i), code)
      end
    end)

    it("outlast an earlier caller's timeout", function()
      local nginx = Nginx.start(lab, { client = { timeout = 2 } })
      stall_redis()
      local handler = nginx:handler([[
        ngx.sleep(tonumber(input))
        local _, status, code = q:enqueue("job", { n = input })
        return code or status
      ]])
      local early, late = handler(0.001), handler(1.5)
      assert.equal("unknown", Nginx.results(early))
      lab:redis("CLIENT", "UNPAUSE")
      assert.equal("queued", Nginx.results(late))
    end)

    it("are not harmed by callers that hang up", function()
      local nginx = Nginx.start(lab, { http = "lua_check_client_abort on;" })
      stall_redis()
      local handler = nginx:handler("return select(2, q:enqueue('job', nil, { dedup = false }))")
      local leaving, staying = nginx:begin_many(handler, 20), nginx:begin_many(handler, 20)
      nginx:hang_up(leaving)
      lab:redis("CLIENT", "UNPAUSE")
      assert.same({ queued = 20 }, Nginx.tally(staying))
      assert.equal("", nginx:complaints())
    end)

    it("keep their first status when a shared call's reply is lost", function()
      local proxy = lab:proxy()
      local nginx = Nginx.start(lab, { client = { url = proxy.url } })
      nginx:run("assert(q:enqueue('first'))")
      proxy.order("drop " .. loader.pattern("enqueue"))
      local statuses = nginx:run([[
        local threads = {}
        for i = 1, 20 do threads[i] = ngx.thread.spawn(q.enqueue, q, "job", nil, { dedup = false }) end
        for i = 1, 20 do threads[i] = select(3, ngx.thread.wait(threads[i])) end
        return table.concat(threads)
      ]])
      assert.same({ ("queued"):rep(20), 1, 21 }, { statuses, proxy.cuts(), lab.q:stats().waiting })
    end)

    it("go through when nginx has no timer to spare", function()
      local nginx = Nginx.start(lab, { http = "lua_max_running_timers 1;" })
      nginx:run("ngx.timer.at(0, function() ngx.sleep(60) end)")
      local handler = nginx:handler("return select(2, q:enqueue('job', { n = input }))")
      assert.same({ queued = 20 }, Nginx.tally(nginx:begin_many(handler, 20)))
      assert.equal(20, lab.q:stats().totals.queued + lab.q:stats().totals.duplicates)
    end)
  end)

  describe("q:wait", function()
    local function await_listeners(count)
      Lab.eventually(function()
        return Nginx.info(lab, "blocked_clients") == count
      end)
    end

    it("wakes 1,000 waiters, which share a few connections", function()
      lab:redis("CONFIG", "SET", "maxclients", 100)
      local nginx = Nginx.start(lab)
      local handler = nginx:handler([[
        local id = assert(q:enqueue("double", { n = tonumber(input) }, { keep = 60 }))
        return assert(q:wait(id, 50)).result
      ]])
      local connections = nginx:begin_many(handler, 1000)
      lab:await_stat("waiting", 1000)
      await_listeners(1)
      assert.is_true(Nginx.info(lab, "connected_clients") < 40)
      lab:drain(function(args)
        return args.n * 2
      end)
      for i, connection in ipairs(connections) do
        assert.equal(i * 2, Nginx.results(connection))
      end
      assert.equal(0, Nginx.info(lab, "rejected_connections"))
      assert.equal("", nginx:complaints())
    end)

    it("shares those connections with 1,000 watchers, which each see their job start and end", function()
      lab:redis("CONFIG", "SET", "maxclients", 100)
      local nginx = Nginx.start(lab, { http = "lua_shared_dict watching 64k;" })
      local handler = nginx:handler([[
        local changes = assert(q:watch(assert(q:enqueue("job", { n = tonumber(input) }, { keep = 60 })), 50))
        local first, last = changes().state, nil
        ngx.shared.watching:incr("count", 1, 0)
        for job in changes do
          last = job
        end
        return first .. " " .. last.state .. " " .. last.result - input
      ]])
      local connections = nginx:begin_many(handler, 1000)
      Lab.eventually(function()
        return nginx:run("return ngx.shared.watching:get('count')") == 1000
      end)
      await_listeners(1)
      assert.is_true(Nginx.info(lab, "connected_clients") < 40)
      lab:drain(function(args)
        return args.n
      end)
      assert.same({ ["waiting done 0"] = 1000 }, Nginx.tally(connections))
      assert.same({ 0, "" }, { Nginx.info(lab, "rejected_connections"), nginx:complaints() })
    end)

    it("is woken by the job's end, and not by its own second look after 5 s", function()
      local nginx = Nginx.start(lab)
      lab:worker("return args.n")
      local handler = nginx:handler([[
        local slowest = 0
        for n = 1, 25 do
          local id, began = assert(q:enqueue("job", { n = n, from = input }, { keep = 60 })), core.now()
          assert(assert(q:wait(id, 30)).result == n)
          slowest = math.max(slowest, core.now() - began)
        end
        return slowest < 4.5 and "woken"
      ]])
      lab:await_stat("workers", 1)
      assert.same({ woken = 20 }, Nginx.tally(nginx:begin_many(handler, 20)))
      assert.equal("", nginx:complaints())
    end)

    it("reports a timeout, a cancel and a missing job", function()
      local nginx = Nginx.start(lab)
      assert(lab.q:enqueue("job", nil, { id = 1, keep = 60 }))
      assert.equal("timeout", Lab.code(nginx:run("return q:wait(1, 0.05)")))
      assert.equal("not_found", Lab.code(nginx:run("return q:wait(2, 30)")))
      local waiter = nginx:begin_many(nginx:handler("return q:wait(1, 30)"), 1)[1]
      assert(lab.q:cancel(1))
      assert.equal("cancelled", Lab.code(Nginx.results(waiter)))
      assert.equal("", nginx:complaints())
    end)

    it("listens to more queues at once than a pool has connections", function()
      local nginx = Nginx.start(lab)
      local handler = nginx:handler([[
        local queue = client:queue("q" .. input)
        return select(3, queue:wait(assert(queue:enqueue("job", nil, { id = 1, keep = 60 })), 50))
      ]])
      local connections = nginx:begin_many(handler, 40)
      await_listeners(40)
      for i = 1, 40 do
        assert(lab.client:queue("q" .. i):cancel(1))
      end
      assert.same({ cancelled = 40 }, Nginx.tally(connections))
    end)
  end)
end)
