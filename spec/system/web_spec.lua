-- The dashboard, mounted in nginx (docs/dashboard.md). spec/browser has what needs a browser.
local Lab = require("spec.support.lab")
local Nginx = require("spec.support.nginx")
local escape = require("socket.url").escape

local MOUNTS = {
  init = [[
    function app.is_operator(access)
      app.asked = access
      return ngx.var.http_x_role == "operator" or ngx.var.http_x_role == access or ngx.var.http_x_role and "truthy"
    end
    function app.mount(writable)
      require("jobq.web").serve({ client = client, authorize = app.is_operator, writable = writable })
    end
  ]],
  server = [[
    location /admin/jobs/ { content_by_lua_block { require("app").mount(true) } }
    location /look { content_by_lua_block { require("app").mount() } }
  ]],
}

describe("the dashboard", function()
  local lab = Lab.each(before_each, after_each)
  local nginx

  before_each(function()
    nginx = Nginx.start(lab, MOUNTS)
  end)

  local function request(target, options)
    options = options or {}
    options.headers = options.headers or {}
    options.headers["X-Role"] = options.role or "operator"
    return nginx:request(target:find("^/") and target or "/admin/jobs/" .. target, options)
  end

  local function page(target, status)
    local response = request(target)
    assert.equal(status or 200, response.status, nginx:complaints())
    return response.body
  end

  local function text(target, status)
    return (page(target, status):gsub("%b<>", " "):gsub("%s+", " "))
  end

  local function unescaped(attribute)
    return (attribute:gsub("&#39;", "'"):gsub("&amp;", "&"))
  end

  --- Sends the form of a page's button as a browser would, after `tamper(options)`.
  local function press(target, action, tamper)
    local shown = request(target)
    local form = '<form method="post" action="([^"]*)"[^>]*><input [^>]*value="(%x+)"><button name="action" value="'
    local to, token = shown.body:match(form .. action .. '"')
    local options = {
      to = unescaped(to),
      body = ("token=%s&action=%s"):format(token, action),
      headers = { Cookie = shown.headers["set-cookie"]:match("^[^;]*"), Origin = "http://127.0.0.1:" .. nginx.port },
    }
    if tamper then
      tamper(options)
    end
    return request(options.to, options)
  end

  local function bury(jobs)
    for i, job in ipairs(jobs) do
      assert(lab.q:enqueue(job[1], { why = job[2] }, { id = job.id or i, attempts = 1 }))
    end
    lab:drain(function(args)
      error(args.why, 0)
    end)
  end

  describe("shows", function()
    it("that there is nothing yet, and writes nothing", function()
      assert.matches("No queues yet", text(""))
      assert.matches("No worker is running", text("?view=workers"))
      assert.matches("Nothing is scheduled", text("?view=schedules"))
      assert.matches("no queue of that name", text("?queue=q", 404))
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
      local shown = text("")
      assert.matches("q no worker 1,234 %d+ m?s 0 1 1 0 0", shown)
      assert.matches("other queue .* uses option layout", shown)
    end)

    it("every job of a state, a page at a time", function()
      for id = 1, 60 do
        assert(lab.q:enqueue("job", nil, { id = id }))
      end
      local target, ids = "?queue=q", {}
      while target do
        local shown = page(unescaped(target))
        for id in shown:gmatch('class="id" href="%?id=(%d+)') do
          ids[#ids + 1] = id
        end
        target = shown:match('href="([^"]*)">Next page')
      end
      assert.same(lab:redis("LRANGE", "jobq:{q}:queue", 0, -1), ids)
      for _, state in ipairs({ "delayed", "running", "dead", "done", "expired", "cancelled" }) do
        assert.matches("No " .. state .. " jobs", text("?queue=q&state=" .. state))
      end
    end)

    it("workers, schedules, settings and a running job", function()
      assert(lab.q:enqueue("render", { big = 9007199254740993 }, { id = "slow", keep = 60 }))
      assert(lab.q:schedule("nightly", { cron = "0 3 1 1 *", name = "tidy" }))
      assert(lab.q:configure({ rate = { 5, 60 }, concurrency = 2 }))
      local worker = lab:worker([[job:progress({ page = 3 }) await("go")]])
      Lab.eventually(function()
        return text("?view=workers"):find(":" .. worker.pid .. " running q slow render") and lab.q:get("slow").progress
      end)
      assert.matches("nightly q 0 3 1 1 %* UTC tidy {} in ", text("?view=schedules"))
      assert.matches("rate 5 per 1 min · concurrency 2.* slow render", text("?queue=q&state=running"))
      assert.matches("slow running .*Progress { &quot;page&quot;: 3 } .* 9007199254740993 ", text("?queue=q&id=slow"))
    end)

    it("a job by its id, in whichever queues have it", function()
      assert(lab.q:enqueue("job", nil, { id = "a b" }))
      assert.equal("?id=a%20b&queue=q", request("?id=a+b").headers.location)
      assert(lab.client:queue("other"):enqueue("twin", nil, { id = "a b" }))
      assert.matches("a b other twin waiting a b q job waiting", text("?id=a+b"))
      assert.equal("?id=a%20b", request("?id=+a+b%09").headers.location)
      assert.matches("No job has this id", text("?id=none", 404))
      assert.matches("No job has this id", text("?queue=q&id=none", 404))
    end)

    it("markup, quotes and stray bytes as text", function()
      local nasty = "<u>\"'&%s\255\0\27\226\128\174é"
      bury({ { nasty, nasty, id = nasty } })
      assert(lab.q:schedule(nasty, { every = 3600, name = nasty, args = { [nasty] = nasty } }))
      local job = "?queue=q&id=" .. escape(nasty)
      local listed = page("?queue=q&state=dead"):match('class="id" href="([^"]*)"')
      for _, target in ipairs({
        job,
        unescaped(listed),
        "?queue=q&state=dead",
        "?queue=q&view=errors",
        "?view=schedules",
      }) do
        local shown = page(target)
        assert.matches("&lt;u&gt;&quot;&#39;&amp;%s\\xff\\x00\\x1b\\xe2\\x80\\xaeé", shown, 1, true)
        assert.truthy(utf8.len(shown))
        assert.falsy(shown:find("<u>") or shown:find("[\0\27]") or shown:find("\226\128\174"))
      end
      assert.not_matches("<u>", page("?id=x" .. escape(nasty), 404))
      assert.not_matches("<u>", page("?did=retry_all&count=<u>"))
      assert.equal(303, press(job, "retry").status)
      assert.equal("waiting", lab.q:get(nasty).state)
    end)

    it("only the start of a huge job", function()
      local list = {}
      for i = 1, 100000 do
        list[i] = i
      end
      assert(lab.q:enqueue("job", { text = ("é"):rep(1000000), list = list }, { id = 1 }))
      for _, target in ipairs({ "?queue=q", "?queue=q&id=1" }) do
        local shown = page(target)
        assert.is_true(#shown < 100000)
        assert.matches("…", shown)
        assert.falsy(shown:find("\\x") or shown:find("\239\191\189"))
      end
    end)

    it("what is wrong with a bad address", function()
      assert(lab.q:enqueue("job"))
      assert.matches("cursor", text("?queue=q&cursor=x", 400))
      assert.matches("id", text("?id=", 400))
      assert.matches("512", text("?queue=q&id=" .. ("x"):rep(600), 400))
      for _, target in ipairs({ "?view=x", "?queue=q&state=x", "?queue=%7B", "?asset=http.lua" }) do
        page(target, 404)
      end
      page("?queue&id=1&id=2")
      assert.equal(405, request("", { method = "DELETE" }).status)
      assert.equal("", nginx:complaints())
    end)

    it("that Redis refuses, without the password", function()
      nginx = Nginx.start(lab, {
        init = MOUNTS.init,
        server = MOUNTS.server,
        client = { url = lab.server.url:gsub("//", "//nobody:hunter2@") },
      })
      for _, target in ipairs({ "", "metrics" }) do
        assert.matches("refused the login", page(target, 503))
        assert.not_matches("hunter2", page(target, 503))
      end
    end)

    it("metrics, as the command prints them", function()
      bury({ { "job", "broken" } })
      local response = request("metrics")
      assert.equal(require("jobq.metrics").render(lab.client), response.body)
      assert.matches('jobq_jobs{queue="q",state="dead"} 1', response.body, 1, true)
      assert.matches("^text/plain; version=0.0.4", response.headers["content-type"])
    end)

    it("only its own files, wherever it is mounted", function()
      local response, kinds = request("/look"), {}
      assert.matches("default%-src 'none'", response.headers["content-security-policy"])
      assert.not_matches('="[^"]*//', response.body)
      for link in response.body:gmatch('="(%?asset=[^"]*)"') do
        kinds[request("/look" .. unescaped(link)).headers["content-type"]:match("^[^;]*")] = true
      end
      assert.same({ ["text/css"] = true, ["text/javascript"] = true, ["image/svg+xml"] = true }, kinds)
    end)
  end)

  describe("changes", function()
    it("pause, resume, cancel and retry", function()
      bury({ { "job", "broken" } })
      assert.matches("Paused.* q paused ", text(press("?queue=q", "pause").headers.location))
      assert.is_true(lab.q:stats().paused)
      press("?queue=q", "resume")
      assert.is_false(lab.q:stats().paused)
      assert.matches("1 waiting", text(press("?queue=q&id=1", "retry").headers.location))
      press("?queue=q&id=1", "cancel")
      assert.equal(1, lab.q:stats().totals.cancelled)
    end)

    it("retry one group of errors, or all", function()
      bury({ { "a", "timeout" }, { "a", "timeout" }, { "a", "refused" }, { "b", "timeout" } })
      assert.matches("timeout a 2 ", text("?queue=q&view=errors"))
      assert.matches("in the queue: 2", text(press("?queue=q&view=errors", "retry_group").headers.location))
      assert.same({ "waiting", "dead", "dead" }, { lab.q:get(2).state, lab.q:get(3).state, lab.q:get(4).state })
      press("?queue=q&view=errors", "retry_all")
      assert.equal(4, lab.q:stats().waiting)
    end)

    it("say so when somebody else was faster", function()
      bury({ { "job", "broken" } })
      local response = press("?queue=q&id=1", "retry", function()
        assert(lab.q:retry(1))
      end)
      assert.equal(404, response.status)
      assert.matches("has no dead job", response.body)
    end)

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
        assert.equal(403, press("?queue=q", "pause", tamper).status, i)
      end
      page("?queue=q&action=pause")
      assert.is_false(lab.q:stats().paused)
      assert.not_matches("<button", page("/look?queue=q"))
    end)
  end)

  describe("asks authorize", function()
    it("about every request, and takes only true for a yes", function()
      for _, target in ipairs({ "", "metrics", "?asset=page.css", "?id=1" }) do
        assert.equal(403, nginx:request("/admin/jobs/" .. target).status)
        assert.equal(403, request(target, { role = "other" }).status)
      end
      assert.equal(200, request("metrics", { role = "metrics" }).status)
      assert.equal(403, request("", { role = "metrics" }).status)
      assert.equal(403, request("metrics?queue=q", { role = "metrics", body = "action=pause" }).status)
      assert.equal("write", nginx:run("return app.asked"))
    end)

    it("which may give its own answer", function()
      nginx = Nginx.start(lab, {
        server = [[location / { content_by_lua_block {
          local function authorize() return ngx.var.args and ngx.redirect("/login") or ngx.exit(401) end
          require("jobq.web").serve({ client = require("app").client, authorize = authorize })
        } }]],
      })
      assert.same({ 401, 302 }, { request("/").status, request("/?queue=q").status })
      assert.equal("", nginx:complaints())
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
