-- The dashboard's pages and actions on each kind of deployment.
local Cluster = require("spec.support.cluster")
local Dashboard = require("spec.support.dashboard")
local Lab = require("spec.support.lab")
local Sentinel = require("spec.support.sentinel")
local certificates = require("spec.support.certificates")
local grant = require("spec.support.grant")
local jobq_process = require("jobq.process")
local merged = require("spec.support.merged")
local servers = require("spec.support.servers")

local ERRORS = "?queue=q&view=errors"

describe("the dashboard", function()
  local lab = Lab.each(before_each, after_each, true)

  local function connect(options)
    lab.client = lab:connect(options)
    lab.q = lab.client:queue("q")
  end

  --- Opens every page and presses every button. It leaves the queue "q" empty.
  local function tour(site)
    Dashboard.bury(lab, Dashboard.failures("charge", "refused order %d", 30))
    Dashboard.bury(lab, { { "mail", "no answer", id = "a" }, { "mail", "no answer", id = "b" } })
    assert(lab.q:schedule("nightly", { cron = "0 3 1 1 *", name = "tidy" }))
    assert(lab.client:queue("other"):enqueue("job", nil, { id = "elsewhere" }))
    assert.matches("Dead 32 .*other no worker", site:text(""))
    assert.matches("No worker is running", site:text("?view=workers"))
    assert.equal("?id=elsewhere&queue=other", site:request("?id=elsewhere").headers.location)
    assert.equal("?id=a&queue=q", site:request("?id=a").headers.location)
    assert.matches("26–32 of 32", site:text(site:link("?queue=q&state=dead", "Next")))
    assert.matches("order <%*> charge 30 .*no answer mail 2 ", site:text(ERRORS))

    assert.matches("Paused q", site:text(site:press("?queue=q", "pause")))
    assert.matches("Retried 30 jobs", site:text(site:press(ERRORS, "retry_dead")))
    assert.matches("a was put back", site:text(site:press("?queue=q&id=a", "retry")))
    assert.matches("a was cancelled", site:text(site:press("?queue=q&id=a", "cancel")))
    assert.matches("Deleted 1 job", site:text(site:press(ERRORS, "delete_dead")))
    assert.matches("nightly enqueued", site:text(site:press("?view=schedules", "run_schedule")))
    assert(lab.q:enqueue("job", nil, { group = "acme", dedup = 0 }))
    assert.matches("Paused the group acme", site:text(site:press("?queue=q&view=groups&filter=cm", "pause_group")))
    assert.matches("Resumed the group acme", site:text(site:press("?queue=q&view=group&group=acme", "resume_group")))
    assert(lab.q:enqueue("job", nil, { id = "late", delay = 600, dedup = 0 }))
    assert.matches("late is due now", site:text(site:press("?queue=q&state=delayed", "promote")))
    assert.matches("Resumed q", site:text(site:press("?queue=q", "resume")))
    assert.equal(33, #lab:drain())
    assert.equal(0, lab.q:stats().dead)
  end

  it("works on partitions", function()
    lab:use(lab:start_server())
    assert(lab.q:configure({ partitions = 4 }))
    tour(Dashboard.start(lab))
  end)

  it("works under the documented ACL", function()
    lab:use(lab:start_server())
    grant(lab.server)
    tour(Dashboard.start(lab, { client = { url = lab.server.url:gsub("//", "//jobq:s3cret@") } }))
    assert.same({}, lab:redis("ACL", "LOG"))
  end)

  it("works on a full Redis", function()
    lab:use(lab:start_server())
    Dashboard.bury(lab, Dashboard.failures("charge", "refused order %d", 3))
    lab:redis("HDEL", "jobq:{q}:meta", "sampled")
    lab:redis("CONFIG", "SET", "maxmemory", 1)
    local site = Dashboard.start(lab)
    assert.matches("Dead 3 ", site:text(""))
    assert.matches("Deleted 3 jobs", site:text(site:press(ERRORS, "delete_dead")))
  end)

  it("works on a cluster, and after a slot has moved", function()
    local cluster = Cluster.start(lab)
    connect(cluster.options)
    assert(lab.q:configure({ partitions = 6 }))
    local site = Dashboard.start(lab, { client = cluster.options })
    tour(site)
    local slot = servers.must(cluster.primaries[1], "CLUSTER", "KEYSLOT", "other")
    cluster:move(slot, slot, cluster:owner(slot) % 3 + 1)
    assert.equal("?id=elsewhere&queue=other", site:request("?id=elsewhere").headers.location)
  end)

  it("shows a workflow whose children are on other nodes, and cancels it", function()
    local cluster = Cluster.start(lab)
    connect(cluster.options)
    local site, kids = Dashboard.start(lab, { client = cluster.options }), lab.client:queue("kids")
    assert(kids:configure({ partitions = 6 }) and lab.q:enqueue("job", {}, { id = "p" }))
    lab:drain(function(_, job)
      job:await("all", require("spec.support.workflows").children("page", 30, { queue = "kids" }))
    end)
    local children = site:link("?queue=q&id=p", "List all its children")
    assert.matches(":1 page kids waiting .*:25 page kids waiting 1–25 of 30", site:text(children))
    assert.matches(" p blocked ", site:text(site:link(site:link(children, "child:%x+:7<"), "p<")))
    site:press("?queue=q&id=p", "cancel")
    assert.equal(0, kids:stats().waiting)
  end)

  it("takes a form once that is sent again and again during a failover", function()
    local watched = Sentinel.start(lab, { sentinels = 1 })
    connect(watched.options)
    local site = Dashboard.start(lab, { client = merged(watched.options, { timeout = 0.3 }) })
    assert(lab.q:schedule("nightly", { cron = "0 3 1 1 *", name = "tidy" }))
    local form = site:form("?view=schedules", "run_schedule")
    servers.await_sync(watched.primary, watched.replica)
    watched.primary:kill()
    assert.equal(503, site:request(form.to, form).status)
    Lab.eventually(function()
      return site:request(form.to, form).status == 303
    end)
    assert.matches("nightly enqueued", site:text(site:send(form)))
    assert.equal(1, lab.q:stats().waiting)
  end)

  it("says which queues a search could not read while a node is down", function()
    local cluster = Cluster.start(lab)
    connect(cluster.options)
    for i = 1, 60 do
      assert(lab.client:queue("shop" .. i):enqueue("job"))
    end
    local site = Dashboard.start(lab, { client = merged(cluster.options, { timeout = 1 }) })
    assert.matches("No job has this id", site:text("?id=x", 404))
    local registry = cluster:owner(servers.must(cluster.primaries[1], "CLUSTER", "KEYSLOT", "jobq:queues"))
    cluster.primaries[registry % 3 + 1]:kill()
    assert.matches("%d+ queues could not be read", site:text("?id=x", 503))
  end)

  it("works under Sentinel, before and after a failover", function()
    local watched = Sentinel.start(lab, { sentinels = 1 })
    connect(watched.options)
    local site = Dashboard.start(lab, { client = watched.options })
    tour(site)
    servers.await_sync(watched.primary, watched.replica)
    watched:failover()
    watched:rejoin()
    tour(site)
  end)

  it("works over TLS", function()
    local certs = certificates(lab)
    local server = servers.tls_server(lab, certs)
    lab:use(server)
    tour(Dashboard.start(lab, {
      client = { url = server.tls_url, tls = { server_name = "localhost" } },
      http = ("lua_ssl_trusted_certificate %s;"):format(certs.ca_file),
    }))
  end)

  it("works behind an HTTPS proxy, under another path", function()
    lab:use(lab:start_server())
    local certs, site, port = certificates(lab), Dashboard.start(lab), assert(jobq_process.free_port())
    local proxy = [[server {
      listen 127.0.0.1:%d ssl; ssl_certificate %s; ssl_certificate_key %s;
      location /ops/ {
        proxy_pass http://127.0.0.1:%d/admin/jobs/;
        proxy_set_header Host $http_host; proxy_set_header X-Forwarded-Proto https; proxy_set_header X-Role operator;
      }
    }]]
    Dashboard.start(lab, { http = proxy:format(port, certs.server.cert_file, certs.server.key_file, site.nginx.port) })
    local origin, jar = "https://127.0.0.1:" .. port, lab:path()
    local function curl(target, flags)
      local command = "curl -sSiL --noproxy '*' --cacert %s -b %s -c %s %s '%s/ops/%s'"
      return (lab:shell(command:format(certs.ca_file, jar, jar, flags or "", origin, target)))
    end
    assert(lab.q:enqueue("job"))
    local page = curl("?queue=q")
    assert.matches("jobq_csrf=%x+;[^\n]*; Secure", page)
    local to, token, once = page:match('method="post" action="([^"]*)".-value="(%x+)".-value="(%x+)"')
    local form = ("-d 'token=%s&once=%s&action=pause'"):format(token, once)
    assert.matches("^HTTP/1.1 403", curl(Dashboard.unescaped(to), form .. " -H 'Origin: https://127.0.0.1:1'"))
    assert.matches("Paused q", curl(Dashboard.unescaped(to), ("%s -H 'Origin: %s'"):format(form, origin)))
    assert.is_true(lab.q:stats().paused)
  end)

  for _, offset in ipairs({ "+3h", "-3h" }) do
    it("goes by Redis's clock when nginx's is off by " .. offset, function()
      lab:use(lab:start_server())
      local preload = lab:shell("faketime -f +0 printenv LD_PRELOAD"):match("%S+")
      local environment = ("LD_PRELOAD='%s' FAKETIME=%s FAKETIME_DONT_FAKE_MONOTONIC=1"):format(preload, offset)
      local site = Dashboard.start(lab, { environment = environment })
      assert.near(3 * 3600, math.abs(site.nginx:run("return ngx.now()") - lab:now()), 600)
      tour(site)
      assert(lab.q:enqueue("job", nil, { id = "x", delay = 5400 }))
      assert(lab.q:schedule("poll", { every = 3600, name = "job" }))
      local shown = site:text("?queue=q&id=x")
      assert.matches("Due in 1 h %d%d min", shown)
      assert.truthy(shown:find("Enqueued now") or shown:find("Enqueued %d+ s ago"))
      assert.not_matches("overdue", site:text("?view=schedules") .. site:text(""))
      assert.matches('<path class="line waiting" d="M%d', site:page("?queue=q"))
    end)
  end
end)
