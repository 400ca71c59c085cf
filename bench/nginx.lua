-- jobq inside nginx: enqueues per second against the recipe, memory over many requests, and the dashboard's pages.
-- Usage: tools/run lua5.4 bench/nginx.lua [quick]. `quick` only shows that it runs.
local Lab = require("spec.support.lab")
local Nginx = require("spec.support.nginx")
local core = require("jobq.core")

assert(arg[1] == nil or arg[1] == "quick", "usage: bench/nginx.lua [quick]")
local SIZE = arg[1] and { rounds = 1, seconds = 1, requests = 20000, backlog = 5000, visits = 5 }
  or { rounds = 11, seconds = 2, requests = 1000000, backlog = 1000000, visits = 200 }
local CONNECTIONS, SMALL_BACKLOG = 64, 1000
local CORES = Lab.read("/proc/self/status"):match("Cpus_allowed_list:%s*(%S+)")

-- Every request makes another job, with the same three arguments either way.
local PRODUCERS = [[
local redis, port, serial = require("nginx.redis"), tonumber(app.options.url:match("%d+$")), 0

function app.jobq_enqueue()
  serial = serial + 1
  ngx.print((assert(q:enqueue("render", { user = serial, format = "pdf", month = "2024-05" }))))
end

function app.recipe_enqueue()
  serial = serial + 1
  local id, connection = ngx.md5("render:" .. serial .. ":pdf:2024-05"), redis:new()
  assert(connection:connect("127.0.0.1", port))
  connection:init_pipeline(3)
  connection:set("job:" .. id, 1, "NX", "EX", 10)
  connection:rpush("queue", id)
  connection:hset("jobDetails:" .. id, "user", serial, "format", "pdf", "month", "2024-05")
  assert(connection:commit_pipeline())
  connection:set_keepalive(60000, 128)
  ngx.print(id)
end
]]
local LOCATIONS = [[
  keepalive_requests 1000000;
  location = /jobq { content_by_lua_block { require("app").jobq_enqueue() } }
  location = /recipe { content_by_lua_block { require("app").recipe_enqueue() } }
]]
local LISTS = { jobq = "jobq:{q}:queue", recipe = "queue" }

local DASHBOARD = [[location / { content_by_lua_block {
  require("jobq.web").serve({ client = require("app").client, authorize = function() return true end })
} }]]
local PAGES = {
  "/",
  "/?view=workers",
  "/?view=schedules",
  "/?queue=q",
  "/?queue=q&state=dead",
  "/?queue=q&view=errors",
  "/?queue=q&id=last",
  "/?id=last",
  "/metrics",
}

local function median(values)
  table.sort(values)
  return values[math.ceil(#values / 2)]
end

--- One run of wrk on an empty Redis. Returns requests per second and their number, once the jobs have been counted.
local function load(lab, nginx, way, seconds, cores)
  lab:redis("FLUSHALL")
  local wrk = "taskset -c %s wrk -t1 -c%d -d%ds http://127.0.0.1:%d/%s"
  local report, status = lab:shell(wrk:format(cores or CORES, CONNECTIONS, seconds, nginx.port, way))
  assert(status == 0 and not report:find("Non%-2xx") and not report:find("Socket errors"), report .. nginx:complaints())
  nginx:request("/" .. way) -- behind those that wrk left open
  local requests, jobs = tonumber(report:match("(%d+) requests in")), lab:redis("LLEN", LISTS[way]) - 1
  assert(
    jobs >= requests and jobs <= requests + CONNECTIONS,
    ("%s: %d jobs of %d requests"):format(way, jobs, requests)
  )
  return tonumber(report:match("Requests/sec:%s*([%d.]+)")), requests
end

local function cpu_microseconds(nginx)
  return Lab.read(("/proc/%s/schedstat"):format(nginx:worker_pids()[1])):match("%d+") / 1000
end

local function throughput(lab, nginx, nginx_cores, other_cores)
  local title =
    "Requests per second: one nginx worker on cores %s, wrk and Redis on %s, %d connections, %d rounds of %d s"
  print(title:format(nginx_cores, other_cores, CONNECTIONS, SIZE.rounds, SIZE.seconds))
  local pin = "taskset -pc %s %d && taskset -pc %s %d"
  assert(select(2, lab:shell(pin:format(nginx_cores, nginx:worker_pids()[1], other_cores, lab.server.pid))) == 0)
  local rates, costs = { recipe = {}, jobq = {} }, { recipe = {}, jobq = {} }
  for round = 0, SIZE.rounds do -- round 0 warms up
    for _, way in ipairs({ "recipe", "jobq" }) do
      local before = cpu_microseconds(nginx)
      local rate, requests = load(lab, nginx, way, round == 0 and 1 or SIZE.seconds, other_cores)
      rates[way][round], costs[way][round] = rate, (cpu_microseconds(nginx) - before) / requests
    end
  end
  local ratios = {}
  for round = 1, SIZE.rounds do
    ratios[round] = rates.jobq[round] / rates.recipe[round]
  end
  for _, way in ipairs({ "recipe", "jobq" }) do
    local line, rate = "  %-8s median %6.0f, from %.0f to %.0f; %.1f µs of nginx's CPU each", median(rates[way])
    print(line:format(way, rate, rates[way][1], rates[way][SIZE.rounds], median(costs[way])))
  end
  print(("  ratio    median %.2f, from %.2f to %.2f"):format(median(ratios), ratios[1], ratios[SIZE.rounds]))
end

local function memory(lab, nginx)
  print("The nginx worker's resident memory")
  local status, served = ("/proc/%s/status"):format(nginx:worker_pids()[1]), 0
  for fifth = 0, 5 do
    while served < SIZE.requests * fifth / 5 do
      served = served + select(2, load(lab, nginx, "jobq", 1))
    end
    print(("  after %8d requests  %6.1f MiB"):format(served, Lab.read(status):match("VmRSS:%s*(%d+)") / 1024))
  end
end

--- A dashboard on a Redis of its own, with some dead jobs and `count` waiting.
local function dashboard_over(lab, count)
  lab:use(lab:start_server())
  for from = -99, count, 100 do
    local jobs = {}
    for n = from, from + 99 do
      jobs[#jobs + 1] = { "render", { user = n }, { attempts = 1, dedup = 0, id = n == count and "last" or nil } }
    end
    assert(lab.q:enqueue_many(jobs))
    if from < 0 then
      lab:drain(function()
        return nil, "broken"
      end)
    end
  end
  assert(lab.q:stats().waiting == count)
  return Nginx.start(lab, { server = DASHBOARD })
end

local function pages(lab)
  local servers = { dashboard_over(lab, SMALL_BACKLOG), dashboard_over(lab, SIZE.backlog) }
  print(("Median milliseconds a page, with %d and %d jobs waiting"):format(SMALL_BACKLOG, SIZE.backlog))
  for _, path in ipairs(PAGES) do
    local times = { {}, {} }
    for visit = 1, SIZE.visits do
      for i, nginx in ipairs(servers) do
        local began = core.now()
        assert(nginx:request(path).status < 400, path)
        times[i][visit] = (core.now() - began) * 1000
      end
    end
    print(("  %-24s %6.2f %6.2f"):format(path, median(times[1]), median(times[2])))
  end
end

local lab = Lab.new()
local ok, problem = xpcall(function()
  lab:use(lab:start_server())
  local nginx = Nginx.start(lab, { init = PRODUCERS, server = LOCATIONS })
  throughput(lab, nginx, CORES:match("^%d+"), CORES:match("%d+$"))
  throughput(lab, nginx, CORES, CORES)
  memory(lab, nginx)
  assert(nginx:complaints() == "", nginx:complaints())
  lab:redis("FLUSHALL")
  pages(lab)
end, debug.traceback)
lab:close()
assert(ok, problem)
