-- jobq under stand-ins for Kong, APISIX and Lapis, and the code of docs/gateways.md and docs/lapis.md.
local Lab = require("spec.support.lab")
local Nginx = require("spec.support.nginx")

local INIT = [[
app.framework = require("spec.support.frameworks")
app.framework.database_port = %d
app.framework.%s()
]]

local INIT_WORKER = [[
init_worker_by_lua_block {
  local app = require("app")
  app.framework.init_worker()
  %s
}
]]

local WORKER = [[
local worker = app.client:worker({ queues = { "q" }, concurrency = 20 })
%s
assert(worker:start())
]]

describe("jobq", function()
  local lab = Lab.each(before_each, after_each)

  local function start(framework, init_worker, options)
    options = options or {}
    options.init = INIT:format(lab.server.port, framework) .. (options.init or "")
    options.http = (options.http or "") .. INIT_WORKER:format(init_worker)
    return Nginx.start(lab, options)
  end

  --- Lua source that makes a page's code block the module "page", on the lab's Redis.
  local function module_of(page, name)
    local source = assert(Lab.read(page):match("```lua\n%-%- " .. name:gsub("%p", "%%%0") .. "\n(.-)```"))
    local moved, count = source:gsub("redis://127%.0%.0%.1:6379", lab.server.url)
    assert.equal(1, count)
    return ("package.preload.page = assert(loadstring(%q))"):format(moved)
  end

  for _, framework in ipairs({ "kong", "apisix", "lapis" }) do
    describe("under a stand-in for " .. framework, function()
      it("enqueues from a request and from its log phase, and waits for both jobs", function()
        local nginx = start(framework, WORKER:format([[worker:handle("double", function(a) return 2 * a.n end)]]), {
          server = [[location = /logged {
            return 204;
            log_by_lua_block { require("app").q:enqueue_later("double", { n = 2 }, { id = "later", keep = 60 }) }
          }]],
        })
        assert.equal(2, nginx:run([[return q:wait(q:enqueue("double", { n = 1 }, { keep = 60 }), 20).result]]))
        assert.equal(204, nginx:request("/logged").status)
        lab:await_stat("done", 2)
        assert.same({ 4, "" }, { nginx:run([[return q:wait("later", 20).result]]), nginx:complaints() })
      end)

      it("runs its whole concurrency at once, each job with its own ngx.ctx", function()
        local handler = [[
          local running = 0
          worker:handle("job", function(args)
            assert(next(ngx.ctx) == nil)
            ngx.ctx.n = args.n
            running = running + 1
            while running < 20 do ngx.sleep(0.01) end
            return ngx.ctx.n
          end)]]
        local nginx = start(framework, WORKER:format(handler))
        for n, id in ipairs((assert(lab.q:enqueue_many(Lab.numbered(40, { keep = 60, attempts = 1 }))))) do
          assert.equal(n, assert(lab.q:wait(id, 20)).result)
        end
        assert.equal("", nginx:complaints())
      end)

      it("ends jobs at their timeout, whatever they wait for, and leaves nginx sound", function()
        local handlers = [[
          local kept_sleep = app.kept_sleep
          local function connect()
            local socket = ngx.socket.tcp()
            socket:settimeout(1000)
            socket:connect("127.0.0.1", app.framework.database_port, { pool = "one", pool_size = 1, backlog = 9 })
            return socket
          end
          worker:handle("sleep", function() ngx.sleep(600) end)
          worker:handle("nested", function() coroutine.wrap(function() ngx.sleep(600) end)() end)
          worker:handle("kept", function() coroutine.wrap(function() kept_sleep(1) ngx.sleep(600) end)() end)
          worker:handle("connect", function()
            local first = connect()
            coroutine.wrap(function() connect() ngx.sleep(600) end)()
            first:close()
          end)
          worker:handle("sound", function() ngx.sleep(1.5) end)]]
        local nginx = start(framework, WORKER:format(handlers), {
          init = "app.kept_sleep = ngx.sleep",
          http = "lua_socket_log_errors off;",
        })
        local pids, names = nginx:worker_pids(), { "sleep", "nested", "kept", "connect" }
        for _, name in ipairs(names) do
          assert(lab.q:enqueue(name, {}, { id = name, attempts = 1, timeout = 0.2 }))
        end
        lab:await_stat("died", #names)
        assert(lab.q:enqueue("sound"))
        lab:await_stat("done", 1)
        for _, name in ipairs(names) do
          assert.matches("^timeout", lab.q:get(name).error)
        end
        assert.same(pids, nginx:worker_pids())
        if framework == "kong" then
          Lab.eventually(function()
            return nginx:run("return app.framework.is_pool_whole()")
          end)
        end
      end)

      it("sends what a request enqueues while nginx reloads, and lets the old process exit", function()
        local nginx = start(framework, WORKER:format([[worker:handle("job", function() end)]]))
        local late = nginx:handler([[
          repeat ngx.sleep(0.01) until ngx.worker.exiting()
          ngx.sleep(0.2)
          return q:enqueue_later("job", { n = 1 }) and q:enqueue("job", { n = 2 }) and true]])
        local connection = nginx:begin_many(late, 1)[1]
        local has_exited = nginx:reload()
        assert.is_true(Nginx.results(connection))
        Lab.eventually(has_exited)
        assert.equal(2, lab:await_stat("done", 2).totals.done)
      end)

      it("keeps two databases apart on one Unix socket", function()
        local nginx = start(framework, "")
        nginx:run(([[
          for db = 1, 2 do
            assert(jobq.new({ url = "unix://%s?db=" .. db }):queue("q"):enqueue("job", { db = db }))
          end]]):format(lab.server.socket))
        assert.matches("db1:.*db2:", lab:redis("INFO", "keyspace"))
      end)
    end)
  end

  for _, framework in ipairs({ "kong", "apisix" }) do
    it("looks up Redis's name through the stand-in for " .. framework, function()
      local nginx = start(framework, "", { client = { url = "redis://localhost:" .. lab.server.port } })
      assert.is_true(nginx:run([[return q:enqueue("job") and app.framework.lookups > 0]]))
    end)
  end

  describe("in the manual's", function()
    local function connections(nginx)
      return nginx:run("return table.concat(app.framework.connections, ' ')")
    end

    --- Makes a request whose access phase enqueues one job, and whose log phase another once the first is done.
    local function start_plugin(framework, file, calls)
      return start(framework, calls.init, {
        init = module_of("docs/gateways.md", file),
        server = ([[location /audited {
          access_by_lua_block { %s }
          content_by_lua_block {
            local audit = require("app").client:queue("audit")
            repeat ngx.sleep(0.01) until audit:stats().totals.done %% 2 == 1
          }
          log_by_lua_block { %s }
        }]]):format(calls.access, calls.log),
      })
    end

    it("Kong plugin, records a request and its response on one database connection", function()
      local nginx = start_plugin("kong", "kong/plugins/audit/handler.lua", {
        init = 'require("page"):init_worker()',
        access = 'require("page"):access({})',
        log = 'require("page"):log({})',
      })
      assert.equal(200, nginx:request("/audited").status)
      lab:await_stat("done", 2, lab.client:queue("audit"))
      assert.same({ "request /audited", "response /audited" }, lab:redis("LRANGE", "queries", 0, -1))
      assert.same({ "new reused", "" }, { connections(nginx), nginx:complaints() })
    end)

    it("APISIX plugin, does the same, and has one worker after the plugins are reloaded", function()
      local nginx = start_plugin("apisix", "apisix/plugins/audit.lua", {
        init = 'require("page").init()',
        access = 'require("page").access({}, { var = ngx.var })',
        log = 'require("page").log({}, { var = ngx.var })',
      })
      assert.equal(200, nginx:request("/audited/1").status)
      lab:await_stat("done", 2, lab.client:queue("audit"))
      local old = lab.client:workers()[1].id
      nginx:run([[require("page").destroy() package.loaded.page = nil require("page").init()]])
      Lab.eventually(function()
        local workers = lab.client:workers()
        return #workers == 1 and workers[1].id ~= old
      end)
      assert.equal(200, nginx:request("/audited/2").status)
      lab:await_stat("done", 4, lab.client:queue("audit"))
      assert.matches("('response', '/audited/2')", lab:redis("LINDEX", "queries", 3), 1, true)
      assert.same({ "new reused reused reused", "" }, { connections(nginx), nginx:complaints() })
    end)

    it("Lapis module, pools the connection of a job that returns, and closes that of one that does not", function()
      local nginx = start("lapis", 'require("page").start_worker()', { init = module_of("docs/lapis.md", "jobs.lua") })
      local accounts, states = lab.client:queue("accounts"), {}
      for i, user in ipairs({ "a", "b", "raises", "c", "hangs", "d" }) do
        local options = { keep = 60, attempts = 1, timeout = user == "hangs" and 1 or 60 }
        local record, _, code = accounts:wait(assert(accounts:enqueue("seen", { user = user }, options)), 20)
        states[i] = record and record.state or code
      end
      assert.same({ "done", "done", "dead", "done", "dead", "done" }, states)
      assert.equal("new reused reused new reused new", connections(nginx))
      Lab.eventually(function()
        return select(2, lab:redis("CLIENT", "LIST"):gsub("cmd=rpush", "")) == 1
      end)
    end)
  end)

  it("enqueues in the phases preread, content and log, under a stand-in for the stream module", function()
    local nginx = start("stream", "", {
      server = [[location = /session {
        access_by_lua_block { assert(require("app").q:enqueue(ngx.get_phase(), {}, { id = "1" })) }
        content_by_lua_block { assert(require("app").q:enqueue(ngx.get_phase(), {}, { id = "2" })) }
        log_by_lua_block { assert(require("app").q:enqueue_later(ngx.get_phase(), {}, { id = "3" })) }
      }]],
    })
    assert.equal(200, nginx:request("/session").status)
    for i, phase in ipairs({ "preread", "content", "log" }) do
      local job = Lab.eventually(function()
        return lab.q:get(tostring(i))
      end)
      assert.equal(phase, job.name)
    end
    assert.equal("", nginx:complaints())
  end)

  it("enqueues, waits and works with the code cache off, as Lapis has it in development", function()
    local nginx = start("lapis", WORKER:format([[worker:handle("job", function(args) return args.n end)]]), {
      http = "lua_code_cache off;",
    })
    for n = 1, 3 do
      assert.equal(n, nginx:run(([[return q:wait(q:enqueue("job", { n = %d }, { keep = 60 }), 20).result]]):format(n)))
    end
    nginx:run([[assert(q:enqueue_later("job"))]])
    assert.equal(4, lab:await_stat("done", 4).totals.done)
  end)
end)
