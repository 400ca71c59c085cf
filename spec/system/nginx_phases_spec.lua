-- nginx's phases, q:enqueue_later and reloads (docs/openresty.md).
local Lab = require("spec.support.lab")
local Nginx = require("spec.support.nginx")

describe("over nginx's life", function()
  local lab = Lab.each(before_each, after_each)

  it("a client made at module load serves every phase, across a reload", function()
    local nginx = Nginx.start(lab, {
      init = [[
        function app.now() assert(q:enqueue(ngx.get_phase(), nil, { dedup = false })) end
        function app.later() assert(q:enqueue_later(ngx.get_phase(), nil, { dedup = false })) end
        app.now()
      ]],
      http = [[init_worker_by_lua_block { require("app").later() ngx.timer.at(0, require("app").now) }]],
      server = [[location = /all {
        set_by_lua_block $unused { require("app").later() }
        rewrite_by_lua_block { require("app").now() }
        access_by_lua_block { require("app").now() }
        content_by_lua_block { require("app").now() ngx.print("ok") }
        header_filter_by_lua_block { require("app").later() }
        body_filter_by_lua_block { if ngx.arg[2] then require("app").later() end }
        log_by_lua_block { require("app").later() }
      }]],
    })
    assert.equal("ok", nginx:request("/all").body)
    Lab.eventually(nginx:reload())
    assert.equal("ok", nginx:request("/all").body)
    nginx:stop("QUIT")
    local expected, counts = {}, {}
    for phase in ("init init_worker timer set rewrite access content header_filter body_filter log"):gmatch("%S+") do
      expected[phase] = 2
    end
    for _, job in ipairs(assert(lab.q:list("waiting"))) do
      counts[job.name] = (counts[job.name] or 0) + 1
    end
    assert.same(expected, counts)
    assert.equal("", nginx:complaints())
  end)

  it("no connection of init_by_lua crosses the fork", function()
    Nginx.start(lab, { workers = 2, init = "assert(q:enqueue('job')) assert(q:stats().waiting == 1)" })
    Lab.eventually(function()
      return Nginx.info(lab, "connected_clients") == 1 -- the one that asks
    end)
  end)

  it("a phase that cannot wait raises a message that points to enqueue_later", function()
    local nginx = Nginx.start(lab, {
      init = [[
        app.said = {}
        function app.try() app.said[ngx.get_phase()] = select(2, pcall(q.enqueue, q, "job")) end
      ]],
      http = [[init_worker_by_lua_block { require("app").try() }]],
      server = [[location = /all {
        set_by_lua_block $unused { require("app").try() }
        content_by_lua_block { ngx.print("ok") }
        header_filter_by_lua_block { require("app").try() }
        body_filter_by_lua_block { require("app").try() }
        log_by_lua_block { require("app").try() }
      }]],
    })
    nginx:request("/all")
    local said = nginx:run("return app.said")
    for _, phase in ipairs({ "init_worker", "set", "header_filter", "body_filter", "log" }) do
      assert.matches(phase .. " phase.*q:enqueue_later", said[phase])
    end
    assert.equal(0, lab.q:stats().waiting)
  end)

  it("enqueue_later has a bounded buffer, which a reload flushes", function()
    local nginx = Nginx.start(lab)
    lab:redis("CLIENT", "PAUSE", 60000, "WRITE")
    local outcomes = nginx:run([[
      local outcomes = {}
      for n = 1, 10050 do
        local id, _, code = q:enqueue_later("job", { n = n })
        outcomes[code or #id] = (outcomes[code or #id] or 0) + 1
        if n == 100 then ngx.sleep(0.001) end
      end
      return outcomes
    ]])
    assert.same({ [32] = 10000, unavailable = 50 }, outcomes)
    local old_are_gone = nginx:reload()
    nginx:await_log("gracefully shutting down")
    lab:redis("CLIENT", "UNPAUSE")
    Lab.eventually(old_are_gone)
    assert.equal(10000, lab.q:stats().waiting)
    assert.equal(50, select(2, nginx:complaints():gsub("has dropped job %x+ of queue q: the buffer", "")))
    assert.matches("has dropped job " .. lab.q:id("job", { n = 10050 }), nginx:complaints())
  end)

  it("enqueue_later keeps its jobs through an outage, in their order", function()
    local proxy = lab:proxy()
    local nginx = Nginx.start(lab, { client = { url = proxy.url, timeout = 1 } })
    proxy.order("refuse")
    nginx:run("assert(q:enqueue_later('a')) assert(q:enqueue_later('b'))")
    nginx:await_log("enqueue_later keeps the jobs of queue q until Redis takes them: cannot")
    nginx:run("assert(q:enqueue_later('c'))")
    proxy.order("accept")
    lab:await_stat("waiting", 3)
    assert.same({ lab.q:id("a"), lab.q:id("b"), (lab.q:id("c")) }, lab:drain())
  end)

  it("enqueue_later stores jobs once if their reply is lost in a long outage, and keeps no receipt for long", function()
    local proxy = lab:proxy()
    local nginx = Nginx.start(lab, { client = { url = proxy.url, timeout = 0.3 } })
    assert(lab.q:configure({ ordered = true }))
    nginx:run("return q:enqueue('first', {}, { group = 'g' })")
    proxy.order("refuse_after_cut")
    proxy.order("drop switch")
    nginx:run("for _, to in ipairs({ 'on', 'off' }) do q:enqueue_later('switch', { to = to }, { group = 'g' }) end")
    nginx:await_log("enqueue_later keeps the jobs")
    assert.equal(3, #lab:drain())
    for _, key in ipairs(lab:redis("KEYS", "*:receipt:*")) do
      lab:redis("PEXPIRE", key, lab:redis("PTTL", key) - 60000)
    end
    nginx:run("q:enqueue_later('last', {}, { group = 'g' })")
    proxy.order("accept")
    lab:await_stat("queued", 4)
    Lab.eventually(function()
      local longest = 0
      for _, key in ipairs(lab:redis("KEYS", "*:receipt:*")) do
        longest = math.max(longest, lab:redis("PTTL", key))
      end
      return longest < 10000
    end)
    assert.same({ (lab.q:id("last", {}, { group = "g" })) }, lab:drain())
  end)

  it("enqueue_later refuses in exit_worker, which can send nothing", function()
    local nginx = Nginx.start(lab, { http = [[exit_worker_by_lua_block { require("app").q:enqueue_later("job") }]] })
    nginx:run("return true")
    nginx:stop("QUIT")
    assert.matches("exit_worker phase can send nothing", nginx:complaints())
  end)

  it("reloads under load lose no job, and the old workers exit", function()
    local nginx = Nginx.start(lab, {
      workers = 2,
      server = [[location = /job {
        content_by_lua_block { ngx.print((select(2, require("app").q:enqueue("job", nil, { id = ngx.var.args })))) }
        log_by_lua_block { require("app").client:queue("log"):enqueue_later("seen", nil, { id = ngx.var.args }) }
      }]],
    })
    local sent, queued, open = 0, {}, {}
    local function keep_open(count)
      while #open > count do
        local request = table.remove(open, 1)
        local response = Nginx.finish(request.connection) -- an exiting worker may close what it has not read yet
        assert.equal("queued", response and response.body or "queued")
        queued[#queued + 1] = response and request.id
      end
    end
    for _ = 1, 4 do
      local old_are_gone = nginx:reload()
      Lab.eventually(function()
        for _ = 1, 100 do
          sent = sent + 1
          open[#open + 1] = { id = sent, connection = Nginx.begin(nginx.port, "/job?" .. sent) }
          keep_open(32)
        end
        return old_are_gone()
      end)
    end
    keep_open(0)
    nginx:stop("QUIT")
    assert.is_true(#queued > sent / 2)
    for _, name in ipairs({ "q", "log" }) do
      local stored = {}
      for _, id in ipairs(lab:redis("LRANGE", "jobq:{" .. name .. "}:queue", 0, -1)) do
        stored[tonumber(id)] = (stored[tonumber(id)] or 0) + 1
      end
      for _, id in ipairs(queued) do
        assert.equal(1, stored[id], name .. " " .. id)
      end
    end
    assert.equal("", nginx:complaints())
  end)

  it("a waiter gets its result across a reload, and one that hung up keeps no old worker alive", function()
    local nginx = Nginx.start(lab, { http = "lua_check_client_abort on;" })
    assert(lab.q:enqueue("job", nil, { id = 1, keep = 60 }))
    assert(lab.q:enqueue("job", nil, { id = 2, keep = 60, delay = 3600 }))
    local waiters = nginx:begin_many(nginx:handler("return assert(q:wait(input, 600)).result"), 2)
    Lab.eventually(function()
      return Nginx.info(lab, "blocked_clients") == 1
    end)
    nginx:hang_up({ waiters[2] })
    local old_are_gone = nginx:reload()
    nginx:await_log("gracefully shutting down")
    lab:drain(function()
      return 42
    end)
    assert.equal(42, Nginx.results(waiters[1]))
    Lab.eventually(old_are_gone, 15)
    assert.equal("", nginx:complaints())
  end)
end)
