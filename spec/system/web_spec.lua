-- The dashboard, mounted in nginx (docs/dashboard.md). spec/browser has what needs a browser.
local Dashboard = require("spec.support.dashboard")
local Lab = require("spec.support.lab")
local escape = require("socket.url").escape

describe("the dashboard", function()
  local lab = Lab.each(before_each, after_each)
  local site, nginx
  local unescaped = Dashboard.unescaped

  before_each(function()
    site = Dashboard.start(lab)
    nginx = site.nginx
  end)

  local function bury(jobs)
    Dashboard.bury(lab, jobs)
  end

  describe("shows", function()
    it("that there is nothing yet, and writes nothing", function()
      assert.matches("No queues yet", site:text(""))
      assert.matches("No worker is running", site:text("?view=workers"))
      assert.matches("Nothing is scheduled", site:text("?view=schedules"))
      assert.matches("no queue of that name", site:text("?queue=q", 404))
      assert.same({}, lab:keys("*"))
    end)

    it("each queue's figures, though another is unreadable", function()
      bury({ { "job", "broken" } })
      local jobs = { { "later", nil, { delay = 600 } } }
      for n = 1, 1234 do
        jobs[n + 1] = { "job", { n = n } }
      end
      assert(lab.q:enqueue_many(jobs))
      assert(lab:connect({ layout = "plain" }):queue("other"):enqueue("job"))
      local shown = site:text("")
      assert.matches("q no worker 1,234 %d+ m?s 0 1 0 1 0 0", shown)
      assert.matches("other unreadable .* uses option layout", shown)
    end)

    it("every job of a state, a page at a time", function()
      for id = 1, 60 do
        assert(lab.q:enqueue("job", nil, { id = id }))
      end
      local target, ids = "?queue=q", {}
      while target do
        local shown = site:page(unescaped(target))
        for id in shown:gmatch('class="id" href="[^"]*id=(%d+)') do
          ids[#ids + 1] = id
        end
        target = shown:match('href="([^"]*)">Next')
      end
      assert.same(lab:redis("LRANGE", "jobq:{q}:queue", 0, -1), ids)
      for _, state in ipairs({ "delayed", "running", "dead", "done", "expired", "cancelled" }) do
        assert.matches("No " .. state .. " jobs", site:text("?queue=q&state=" .. state))
      end
    end)

    it("workers, schedules, settings and a running job", function()
      assert(lab.q:enqueue("render", { big = 9007199254740993 }, { id = "slow", keep = 60 }))
      assert(lab.q:schedule("nightly", { cron = "0 3 1 1 *", name = "tidy" }))
      assert(lab.q:configure({ rate = { 5, 60 }, concurrency = 2 }))
      local worker = lab:worker([[job:progress({ page = 3 }) await("go")]])
      Lab.eventually(function()
        return site:text("?view=workers"):find(":" .. worker.pid .. " working .*q slow render")
          and lab.q:get("slow").progress
      end)
      assert.matches("nightly q 0 3 1 1 %* UTC tidy {} in ", site:text("?view=schedules"))
      assert.matches("rate 5 per 1 min · concurrency 2.* slow render", site:text("?queue=q&state=running"))
      assert.matches('slow running .*Progress { "page": 3 } .* 9007199254740993 ', site:text("?queue=q&id=slow"))
    end)

    it("a job by its id, in whichever queues have it", function()
      assert(lab.q:enqueue("job", nil, { id = "a b" }))
      assert.equal("?id=a%20b&queue=q", site:request("?id=a+b").headers.location)
      assert(lab.client:queue("other"):enqueue("twin", nil, { id = "a b" }))
      assert.matches("a b other twin waiting a b q job waiting", site:text("?id=a+b"))
      assert.equal("?id=a%20b", site:request("?id=+a+b%09").headers.location)
      assert.matches("No job has this id", site:text("?id=none", 404))
      assert.matches("No job has this id", site:text("?queue=q&id=none", 404))
    end)

    it("markup, quotes and stray bytes as text", function()
      local nasty = "<u>\"'&%s\255\0\27\226\128\174é"
      bury({ { nasty, nasty, id = nasty } })
      assert(lab.q:schedule(nasty, { every = 3600, name = nasty, args = { [nasty] = nasty } }))
      local job = "?queue=q&id=" .. escape(nasty)
      local listed = site:page("?queue=q&state=dead"):match('class="id" href="([^"]*)"')
      for _, target in ipairs({
        job,
        unescaped(listed),
        "?queue=q&state=dead",
        "?queue=q&view=errors",
        "?view=schedules",
      }) do
        local shown = site:page(target)
        assert.matches("&lt;u&gt;&quot;&#39;&amp;%s\\xff\\x00\\x1b\\xe2\\x80\\xaeé", shown, 1, true)
        assert.truthy(utf8.len(shown))
        assert.falsy(shown:find("<u>") or shown:find("[\0\27]") or shown:find("\226\128\174"))
      end
      assert.not_matches("<u>", site:page("?id=x" .. escape(nasty), 404))
      assert.not_matches("<u>", site:page("?did=<u>&filter=<u>"))
      site:press(job, "retry")
      assert.equal("waiting", lab.q:get(nasty).state)
    end)

    it("only the start of a huge job", function()
      local list = {}
      for i = 1, 100000 do
        list[i] = i
      end
      assert(lab.q:enqueue("job", { text = ("é"):rep(1000000), list = list }, { id = 1 }))
      for _, target in ipairs({ "?queue=q", "?queue=q&id=1" }) do
        local shown = site:page(target)
        assert.is_true(#shown < 100000)
        assert.matches("…", shown)
        assert.falsy(shown:find("\\x") or shown:find("\239\191\189"))
      end
    end)

    it("what is wrong with a bad address", function()
      assert(lab.q:enqueue("job"))
      assert.matches("cursor", site:text("?queue=q&cursor=x", 400))
      assert.matches("id", site:text("?id=", 400))
      assert.matches("512", site:text("?queue=q&id=" .. ("x"):rep(600), 400))
      for _, target in ipairs({ "?view=x", "?queue=q&state=x", "?queue=%7B", "?asset=http.lua" }) do
        site:page(target, 404)
      end
      site:page("?queue&id=1&id=2")
      assert.equal(405, site:request("", { method = "DELETE" }).status)
      assert.equal("", nginx:complaints())
    end)

    it("that Redis refuses, without the password", function()
      site = Dashboard.start(lab, { client = { url = lab.server.url:gsub("//", "//nobody:hunter2@") } })
      for _, target in ipairs({ "", "metrics" }) do
        assert.matches("refused the login", site:page(target, 503))
        assert.not_matches("hunter2", site:page(target, 503))
      end
    end)

    it("metrics, as the command prints them", function()
      bury({ { "job", "broken" } })
      local response = site:request("metrics")
      assert.equal(require("jobq.metrics").render(lab.client), response.body)
      assert.matches('jobq_jobs{queue="q",state="dead"} 1', response.body, 1, true)
      assert.matches("^text/plain; version=0.0.4", response.headers["content-type"])
    end)

    it("only its own files, wherever it is mounted", function()
      local response, kinds = site:request("/look"), {}
      assert.matches("default%-src 'none'", response.headers["content-security-policy"])
      assert.not_matches('="[^"]*//', response.body)
      for link in response.body:gmatch('="(%?asset=[^"]*)"') do
        kinds[site:request("/look" .. unescaped(link)).headers["content-type"]:match("^[^;]*")] = true
      end
      assert.same({ ["text/css"] = true, ["text/javascript"] = true, ["image/svg+xml"] = true }, kinds)
    end)
  end)

  describe("changes", function()
    it("are refused without the page's token, from another site, and where it is read-only", function()
      assert(lab.q:enqueue("job"))
      local tampers = {
        function(options)
          options.body = "action=pause"
        end,
        function(options)
          options.body = "action=pause&token=" .. ("0"):rep(32)
        end,
        function(options)
          options.headers.Cookie, options.body = "jobq_csrf=", "action=pause&token="
        end,
        function(options)
          options.headers.Origin = "http://127.0.0.1:1"
        end,
        function(options)
          options.headers["Sec-Fetch-Site"] = "same-site"
        end,
        function(options)
          options.to = "/look" .. options.to
        end,
        function(options)
          options.role = "read"
        end,
      }
      for i, tamper in ipairs(tampers) do
        local form = site:form("?queue=q", "pause")
        tamper(form)
        assert.equal(403, site:request(form.to, form).status, i)
      end
      site:page("?queue=q&action=pause")
      assert.is_false(lab.q:stats().paused)
      assert.not_matches("<button", site:page("/look?queue=q"))
      assert.matches("read%-only. To allow changes, .*%-%-writable.*writable = true", site:text("/look?queue=q"))
    end)
  end)

  describe("asks authorize", function()
    it("about every request, and takes only true for a yes", function()
      for _, target in ipairs({ "", "metrics", "?asset=page.css", "?id=1" }) do
        assert.equal(403, nginx:request("/admin/jobs/" .. target).status)
        assert.equal(403, site:request(target, { role = "other" }).status)
      end
      assert.equal(200, site:request("metrics", { role = "metrics" }).status)
      assert.equal(403, site:request("", { role = "metrics" }).status)
      assert.equal(403, site:request("metrics?queue=q", { role = "metrics", body = "action=pause" }).status)
      assert.equal("write", nginx:run("return app.asked"))
    end)

    it("which may give its own answer", function()
      site = Dashboard.start(lab, {
        server = [[location / { content_by_lua_block {
          local function authorize() return ngx.var.args and ngx.redirect("/login") or ngx.exit(401) end
          require("jobq.web").serve({ client = require("app").client, authorize = authorize })
        } }]],
      })
      assert.same({ 401, 302 }, { site:request("/").status, site:request("/?queue=q").status })
      assert.equal("", site.nginx:complaints())
    end)

    it("about writing, and shows no buttons to a viewer who may not", function()
      bury({ { "job", "broken" } })
      for _, target in ipairs({ "?queue=q", "?queue=q&view=errors", "?queue=q&id=1" }) do
        local shown = site:request(target, { role = "read" }).body
        assert.not_matches("<button", shown)
        assert.matches("read%-only for you", shown)
      end
    end)

    it("about writing with the request's context, and drops the answer that it gives a viewer", function()
      site = Dashboard.start(lab, {
        server = [[location / {
          access_by_lua_block { ngx.ctx.role = ngx.var.http_x_role }
          content_by_lua_block {
            local function authorize(access)
              if access == "read" or ngx.ctx.role == "operator" then return true end
              return ngx.ctx.role == "guest" and ngx.redirect("/login") or ngx.exit(401)
            end
            require("jobq.web").serve({ client = require("app").client, authorize = authorize, writable = true })
          }
        }]],
      })
      assert(lab.q:enqueue("job"))
      for role, has_button in pairs({ operator = true, guest = false, viewer = false }) do
        local response = site:request("/?queue=q", { role = role })
        assert.same({ 200, has_button }, { response.status, response.body:find("<button") ~= nil })
      end
      assert.equal("", site.nginx:complaints())
    end)

    it("and cannot be mounted without one", function()
      local function misuse(options)
        return (select(2, nginx:run(("return pcall(require('jobq.web').serve, %s)"):format(options))))
      end
      assert.matches("option 'authorize' must be a function", misuse("{ client = client }"))
      assert.matches("option 'client' must be a client", misuse("{ client = q, authorize = print }"))
      assert.matches("unknown option 'writeable'", misuse("{ client = client, authorize = print, writeable = true }"))
    end)
  end)
end)
