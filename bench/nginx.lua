-- jobq inside nginx: enqueues per second against the recipe, and memory over many requests.
-- Usage: tools/run lua5.4 bench/nginx.lua [quick]. `quick` only shows that it runs.
local Floor = require("bench.floor.client")
local Lab = require("spec.support.lab")
local Nginx = require("spec.support.nginx")
local measure = require("bench.measure")
local resident_kib = require("spec.support.resident_kib")
local figure, median = measure.figure, measure.median

assert(arg[1] == nil or arg[1] == "quick", "usage: bench/nginx.lua [quick]")
local SIZE = arg[1] and { rounds = 1, seconds = 1, requests = 20000 } or { rounds = 7, seconds = 2, requests = 1000000 }
local CONNECTIONS = 64
local CORES = Lab.read("/proc/self/status"):match("Cpus_allowed_list:%s*(%S+)")

-- Every request makes another job, with the same three arguments either way.
local PRODUCERS = [[
local redis, port, serial = require("nginx.redis"), tonumber(app.options.url:match("%d+$")), 0

function app.jobq_enqueue(option)
  serial = serial + 1
  local options = option == "group" and { group = serial % 100 }
    or option == "keep" and { keep = 600 }
    or option == "priority" and { priority = 1 + serial % 10 }
    or nil
  ngx.print((assert(q:enqueue("render", { user = serial, format = "pdf", month = "2024-05" }, options))))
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

-- The least that sharing calls can cost: the hand-written function of bench/floor/, and no deadline or retry.
local new_semaphore, pack, waiting, is_sending = require("ngx.semaphore").new, require("jobq.core").pack, {}, false

local function send_waiting(_, kind)
  local connection = redis:new()
  assert(connection:connect("127.0.0.1", port))
  while waiting[1] do
    local taken, words = {}, {}
    for i = 1, math.min(#waiting, 32) do
      taken[i] = table.remove(waiting, 1)
      words[i] = taken[i].words
    end
    assert(connection:fcall("enqueue", 0, taken[1].id, kind, table.concat(words)))
    for _, entry in ipairs(taken) do
      entry.semaphore:post()
    end
  end
  is_sending = false
  connection:set_keepalive(60000, 128)
end

function app.floor_enqueue(kind)
  serial = serial + 1
  local id = ngx.md5("render:" .. serial .. ":pdf:2024-05")
  local place = kind == "groups" and "g" .. serial % 100 or kind == "priorities" and tostring(-1 - serial % 10) or ""
  local words = pack({ id, place, "user", tostring(serial), "format", "pdf", "month", "2024-05" }, "a job"):sub(2)
  local entry = { id = id, words = words, semaphore = new_semaphore() }
  table.insert(waiting, entry)
  is_sending = is_sending or ngx.timer.at(0, send_waiting, kind)
  assert(entry.semaphore:wait(5))
  ngx.print(id)
end
]]
local LOCATIONS = [[
  keepalive_requests 1000000;
  location = /jobq { content_by_lua_block { require("app").jobq_enqueue() } }
  location = /group { content_by_lua_block { require("app").jobq_enqueue("group") } }
  location = /keep { content_by_lua_block { require("app").jobq_enqueue("keep") } }
  location = /priority { content_by_lua_block { require("app").jobq_enqueue("priority") } }
  location = /floor { content_by_lua_block { require("app").floor_enqueue("plain") } }
  location = /floor_group { content_by_lua_block { require("app").floor_enqueue("groups") } }
  location = /floor_priority { content_by_lua_block { require("app").floor_enqueue("priorities") } }
  location = /recipe { content_by_lua_block { require("app").recipe_enqueue() } }
]]
local WAYS = { "recipe", "jobq", "floor", "keep", "group", "floor_group", "priority", "floor_priority" }
local COUNTS = { -- jobq counts its own jobs.
  recipe = { "LLEN", "queue" },
  floor = { "LLEN", "jobq:{bench}:queue" },
  floor_group = { "ZCARD", "jobq:{bench}:grouped" },
  floor_priority = { "ZCARD", "jobq:{bench}:ranked" },
}

--- One run of wrk on an empty Redis. Returns requests per second and their number, once the jobs have been counted.
local function load(lab, nginx, way, seconds, cores)
  lab:redis("FLUSHALL")
  local wrk = "taskset -c %s wrk -t1 -c%d -d%ds http://127.0.0.1:%d/%s"
  local report, status = lab:shell(wrk:format(cores or CORES, CONNECTIONS, seconds, nginx.port, way))
  assert(status == 0 and not report:find("Non%-2xx") and not report:find("Socket errors"), report .. nginx:complaints())
  nginx:request("/" .. way) -- behind those that wrk left open
  local requests = tonumber(report:match("(%d+) requests in"))
  local jobs = (COUNTS[way] and lab:redis(table.unpack(COUNTS[way])) or lab.q:stats().waiting) - 1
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
  local pin = "taskset -pc %s %d && taskset -pc %s %d"
  assert(select(2, lab:shell(pin:format(nginx_cores, nginx:worker_pids()[1], other_cores, lab.server.pid))) == 0)
  local samples = {}
  for round = 0, SIZE.rounds do -- Round 0 warms up.
    for _, way in ipairs(WAYS) do
      local before, of_way = cpu_microseconds(nginx), samples[way] or { rates = {}, ratios = {}, costs = {} }
      local rate, requests = load(lab, nginx, way, round == 0 and 1 or SIZE.seconds, other_cores)
      samples[way], of_way.rates[round], of_way.costs[round] =
        of_way, rate, (cpu_microseconds(nginx) - before) / requests
      of_way.ratios[round] = rate / samples.recipe.rates[round]
    end
  end
  local title = ("nginx on cores %s, wrk and Redis on %s"):format(nginx_cores, other_cores)
  measure.heading({ title, "requests/s", "ratio to the recipe", "nginx's µs a request" })
  for _, way in ipairs(WAYS) do
    local rate, ratio, cost = median(samples[way].rates), median(samples[way].ratios), median(samples[way].costs)
    measure.row({ way, figure(rate), ("%.2f"):format(ratio), figure(cost) })
  end
end

local function memory(lab, nginx)
  print("\nThe nginx worker's resident memory")
  local pid, served = nginx:worker_pids()[1], 0
  for fifth = 0, 5 do
    while served < SIZE.requests * fifth / 5 do
      served = served + select(2, load(lab, nginx, "jobq", 1))
    end
    print(("  after %8d requests  %6.1f MiB"):format(served, resident_kib(pid, "VmRSS") / 1024))
  end
end

local lab = Lab.new()
local ok, problem = xpcall(function()
  lab:use(lab:start_server())
  Floor.new(lab.server.port):load()
  local nginx = Nginx.start(lab, { init = PRODUCERS, server = LOCATIONS })
  throughput(lab, nginx, CORES:match("^%d+"), CORES:match("%d+$"))
  throughput(lab, nginx, CORES, CORES)
  memory(lab, nginx)
  assert(nginx:complaints() == "", nginx:complaints())
end, debug.traceback)
lab:close()
assert(ok, problem)
