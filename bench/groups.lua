-- Groups at scale: many that cannot start, a long backlog, and a million of them. Usage: bench/run groups
local Lab = require("spec.support.lab")
local core = require("jobq.core")
local measure = require("bench.measure")
local figure, median = measure.figure, measure.median

local MILLION, ROUNDS, JOBS = 1000000, 7, 10000

local lab = Lab.new()
lab:use(lab:start_server())

--- Enqueues `count` jobs, where `group_of` gives the group of each.
local function fill(queue, count, group_of)
  for first = 1, count, 10000 do
    local jobs = {}
    for n = first, math.min(first + 9999, count) do
      jobs[#jobs + 1] = { "job", { n = n }, { group = group_of(n), dedup = 0 } }
    end
    assert(queue:enqueue_many(jobs))
  end
end

local function drain(queue, handler, options)
  local worker = lab.client:worker({ queues = { queue.name } }):handle("job", handler or function() end)
  return assert(worker:run(options or { burst = true }))
end

--- A queue with so many groups that have a ready job and may not start it.
local STOPPED = {
  paused = function(queue, count)
    fill(queue, count, tostring)
    for n = 1, count do
      assert(queue:group(n):pause())
    end
  end,
  ["ordered, and behind a job in backoff"] = function(queue, count)
    assert(queue:configure({ ordered = true }))
    fill(queue, 2 * count, function(n)
      return n % count
    end)
    assert(count == drain(queue, function()
      return require("jobq").later(3600)
    end))
  end,
}

local function fetch_beside_stopped_groups(kind)
  local queues, costs, ratios = { lab.client:queue("few"), lab.client:queue("many") }, { {}, {} }, {}
  STOPPED[kind](queues[1], 10)
  STOPPED[kind](queues[2], 100000)
  for round = 1, ROUNDS do
    for i, queue in ipairs(queues) do
      fill(queue, JOBS, function(n)
        return "open" .. n % 100
      end)
      local cpu = measure.cpu(lab)
      assert(drain(queue) == JOBS)
      costs[i][round] = (measure.cpu(lab) - cpu) / JOBS * 1e6
    end
    ratios[round] = costs[2][round] / costs[1][round]
  end
  measure.row({ kind, figure(median(costs[1])), figure(median(costs[2])), ("%.2f"):format(median(ratios)) })
  lab:redis("FLUSHALL")
end

local function small_tenant()
  local order = {}
  fill(lab.q, MILLION, function()
    return "large"
  end)
  assert(lab.q:enqueue("job", {}, { group = "small" }))
  drain(lab.q, function(_, job)
    order[#order + 1] = job.group
  end, { max_jobs = 10 })
  lab:worker([[if job.group == "small" then note("start", core.now()) end]])
  local delays = {}
  for i = 1, 9 do
    core.sleep(0.1)
    local sent = core.now()
    assert(lab.q:enqueue("job", { n = i }, { group = "small" }))
    delays[i] = (lab:await_notes("start", i)[i] - sent) * 1000
  end
  local before = select(2, table.concat(order, " "):match("^(.-)small"):gsub("large", ""))
  local result = "%d of the backlog's jobs start first; with a worker flat out, it starts after %s ms"
  return result:format(before, figure(median(delays)))
end

local function million_groups()
  local memory = measure.memory(lab)
  fill(lab.q, MILLION, tostring)
  local bytes = (measure.memory(lab) - memory) / MILLION
  assert(lab.q:stats().groups == MILLION and drain(lab.q) == MILLION)
  return ("%s bytes each while they wait; %d keys of groups remain"):format(figure(bytes), #lab:keys("*}:group*"))
end

io.stdout:setvbuf("line")
measure.heading({ "Redis µs to fetch and trim a job, beside groups that are", "10", "100,000", "ratio" })
fetch_beside_stopped_groups("paused")
fetch_beside_stopped_groups("ordered, and behind a job in backoff")
measure.heading({ "case", "result" })
measure.row({ "a million groups of one job", million_groups() })
measure.row({ "a small group's job behind another's million", small_tenant() })
lab:close()
