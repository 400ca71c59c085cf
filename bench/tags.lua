-- Finding a tag's jobs among few and many, and what a million tags leave. Usage: bench/run tags
local Lab = require("spec.support.lab")
local core = require("jobq.core")
local measure = require("bench.measure")
local figure, median = measure.figure, measure.median

local FEW, MANY, MATCHES, QUEUES, SAMPLES, SLICE = 1000, 1000000, 10, 1000, 300, 10000

local lab = Lab.new()
lab:use(lab:start_server())

--- Each job has a tag of its own, and half of them are kept for a second.
local function fill(queue, count)
  for first = 1, count, SLICE do
    local jobs = {}
    for n = first, math.min(first + SLICE - 1, count) do
      local tags = { "order:" .. n, n % (count / MATCHES) == 0 and "wanted" or nil }
      table.insert(jobs, { "job", { n = n }, { tags = tags, keep = n % 2, dedup = 0 } })
    end
    assert(queue:enqueue_many(jobs))
  end
end

local function time_to_find(client)
  local began = core.now()
  assert(#assert(client:tagged("wanted"):list()) == MATCHES)
  return (core.now() - began) * 1000
end

local function client_of(prefix)
  return require("jobq").new({ url = lab.server.url, prefix = prefix, timeout = 20 })
end

local few, many, wide = client_of("few"), client_of("many"), client_of("wide")
fill(few:queue("q"), FEW)
fill(many:queue("q"), MANY)
for n = 1, QUEUES do
  assert(wide:queue("q" .. n):enqueue("job", {}, { tags = { n % (QUEUES / MATCHES) == 0 and "wanted" or "other" } }))
end

local times = { [few] = {}, [many] = {}, [wide] = {} }
for _ = 1, SAMPLES do
  for client, list in pairs(times) do
    table.insert(list, time_to_find(client))
  end
end
measure.heading({ "a tag's 10 jobs among", "ms", "ratio" })
for _, row in ipairs({ { "1,000 jobs", few }, { "1,000,000 jobs", many }, { "1,000 queues", wide } }) do
  local time = median(times[row[2]])
  measure.row({ row[1], figure(time), ("%.2f"):format(time / median(times[few])) })
end

assert(many:worker({ queues = { "q" } }):handle("job", function() end):run({ burst = true }) == MANY)
core.sleep(2)
print(("\nThe million have left %d keys of tags."):format(#lab:keys("many:*:tag*")))
lab:close()
