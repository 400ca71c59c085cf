-- How long the dashboard's pages take on large queues:
-- bench/run dashboard [JOBS [QUEUES [GROUPS]]], by default a million, 1,000 and 100,000.
local Dashboard = require("spec.support.dashboard")
local Lab = require("spec.support.lab")
local core = require("jobq.core")
local measure = require("bench.measure")
local figure = measure.figure

local JOBS, QUEUES = tonumber(arg[1]) or 1000000, tonumber(arg[2]) or 1000
local GROUPS = tonumber(arg[3]) or 100000
local DEAD, ROUNDS = math.min(JOBS, 10000), 15
local PAGES = {
  { "overview", "" },
  { "workers", "?view=workers" },
  { "schedules", "?view=schedules" },
  { "search", "?id=first", 303 },
  { "waiting jobs", "?queue=q" },
  { "dead jobs", "?queue=q&state=dead" },
  { "errors", "?queue=q&view=errors" },
  { "job", "?queue=q&id=first" },
  { "a tag", "?tag=wanted" },
  { "job names", "?queue=q&view=names" },
  { "limiters", "?view=limiters" },
  { "paused groups", "?queue=tenants&view=groups&only=paused" },
  { "groups", "?queue=tenants&view=groups" },
  { "search of groups", "?queue=tenants&view=groups&filter=nobody" },
  { "group", "?queue=tenants&view=group&group=tenant1" },
  { "waiting jobs in groups", "?queue=tenants" },
}

local lab = Lab.new()

local function fill(count, options)
  for first = 1, count, 1000 do
    assert(lab.q:enqueue_many(Lab.numbered(math.min(1000, count - first + 1), options)))
  end
end

local function bury(count)
  fill(count, { attempts = 1, dedup = false, priority = 1 })
  lab:drain(function(args)
    return nil, "payment gateway refused order " .. args.n
  end, { max_jobs = count })
end

--- Gives each of these groups a job.
local function fill_groups(from, to)
  for first = from, to, 1000 do
    local jobs = {}
    for n = first, math.min(first + 999, to) do
      jobs[#jobs + 1] = { "job", { n = n }, { group = "tenant" .. n, dedup = false } }
    end
    assert(lab.client:queue("tenants"):enqueue_many(jobs))
  end
end

local function fill_history(name)
  local newest = math.floor(lab:now() / 60)
  for number = newest - 59, newest do
    lab:redis("HSET", ("jobq:{%s}:history:hour"):format(name), number % 60, number .. " 60 5000 4900 100 300 2500")
  end
end

--- Each page's milliseconds: on the clock, and of Redis's and of nginx's CPU.
local function time_pages(site)
  local costs = {}
  for i, page in ipairs(PAGES) do
    local times, redis, nginx = {}, measure.cpu(lab), site.nginx:run("return os.clock()")
    for round = 1, ROUNDS do
      local started = core.now()
      site:page(page[2], page[3])
      times[round] = (core.now() - started) * 1000
    end
    redis, nginx = measure.cpu(lab) - redis, site.nginx:run("return os.clock()") - nginx
    costs[i] = { clock = measure.median(times), redis = redis * 1000 / ROUNDS, nginx = nginx * 1000 / ROUNDS }
  end
  return costs
end

local function run()
  lab:use(lab:start_server())
  local site = Dashboard.start(lab)
  assert(lab.q:enqueue("job", nil, { id = "first", tags = { "wanted" } }))
  bury(25)
  fill_groups(1, 25)
  local small = time_pages(site)
  bury(DEAD - 25)
  fill(JOBS, { dedup = false })
  fill_groups(26, GROUPS)
  for i = 3, QUEUES do
    assert(lab.client:queue("queue" .. i):enqueue("job"))
  end
  for _, name in ipairs({ table.unpack(assert(lab.client:queues()), 1, math.min(QUEUES, 25)) }) do
    fill_history(name)
  end
  local large = time_pages(site)
  local size = ("%s jobs, %s groups, %s queues, ms"):format(figure(JOBS), figure(GROUPS), figure(QUEUES))
  measure.heading({ "page", "small, ms", size, "Redis's CPU, ms", "nginx's CPU, ms" })
  for i, page in ipairs(PAGES) do
    measure.row({
      page[1],
      figure(small[i].clock),
      figure(large[i].clock),
      figure(large[i].redis),
      figure(large[i].nginx),
    })
  end
end

local ok, problem = xpcall(run, debug.traceback)
lab:close()
assert(ok, problem)
