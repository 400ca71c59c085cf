-- jobq and its peers in turn on one private Redis: bench/run peers [ROUNDS [NAME...]]
--
-- A peer is a program `PEER MODE PORT COUNT CONCURRENCY` that prints "result JOBS SECONDS". Its modes are single and
-- bulk (enqueue COUNT jobs, and give the queue's length), drain (run and trim them), and for latency ping and pong.
local Lab = require("spec.support.lab")
local chart = require("bench.chart")
local core = require("jobq.core")
local system = require("jobq.process")
local measure = require("bench.measure")
local figure, median = measure.figure, measure.median

local ROUNDS = tonumber(arg[1]) or 5
local JOBS, SINGLES, TUNING_JOBS, PINGS = 50000, 10000, 10000, 1000

local ALL = {
  { name = "jobq", program = "lua5.4 bench/peers/jobq.lua", latency = true },
  { name = "recipe", program = "build/bench/recipe" },
  { name = "BullMQ", program = "node build/bench/bullmq.js", tries = { 25, 100, 400, 1000 }, latency = true },
  { name = "bee-queue", program = "node build/bench/bee.js", tries = { 25, 100, 400, 1000 } },
  { name = "Sidekiq", program = "ruby bench/peers/sidekiq.rb", tries = { 1, 5, 25 } },
}
local MEASURES = {
  { "single", "single enqueue/s" },
  { "bulk", "bulk enqueue/s" },
  { "drain", "one worker's jobs/s" },
  { "cpu", "Redis µs a job" },
  { "bytes", "bytes a waiting job" },
  { "lasting", "once it has no marker" },
  { "p50", "latency p50, µs" },
  { "p99", "p99, µs" },
}
local PHASES =
  { { "single_cpu", "a single enqueue" }, { "bulk_cpu", "a job in bulk" }, { "drain_cpu", "a drained job" } }
local EXPIRE_ALL = [[
  for _, key in ipairs(redis.call("KEYS", "*")) do
    if redis.call("PTTL", key) >= 0 then redis.call("DEL", key) end
  end
]]

local lab = Lab.new()
lab:use(lab:start_server())

local function start(peer, mode, count)
  local command = ("exec %s %s %d %d %d"):format(peer.program, mode, lab.server.port, count, peer.concurrency or 1)
  return lab:spawn({ "/bin/sh", "-c", command })
end

--- Returns jobs a second and the output, having checked the count.
local function finish(process, count)
  process.how = system.wait(process.pid)
  local jobs, seconds = process:output():match("result (%d+) ([%d.]+)")
  assert(tonumber(jobs) == count, process:output())
  return count / seconds, process:output()
end

local function run(peer, mode, count)
  return (finish(start(peer, mode, count), count))
end

local function tune(peer)
  local best, fastest = nil, 0
  for _, concurrency in ipairs(peer.tries or {}) do
    lab:redis("FLUSHALL")
    peer.concurrency = concurrency
    run(peer, "bulk", TUNING_JOBS)
    local rate = run(peer, "drain", TUNING_JOBS)
    best, fastest = rate > fastest and concurrency or best, math.max(rate, fastest)
  end
  peer.concurrency = best
end

local function latency(peer, sample)
  lab:redis("FLUSHALL")
  local worker = start(peer, "pong", PINGS)
  Lab.eventually(function()
    return lab:redis("INFO", "clients"):find("blocked_clients:1")
  end)
  run(peer, "ping", PINGS)
  local delays = {}
  for delay in select(2, finish(worker, PINGS)):match("delays([^\n]*)"):gmatch("%S+") do
    delays[#delays + 1] = delay * 1e6
  end
  sample.p50, sample.p99 = median(delays), measure.percentile(delays, 0.99)
end

--- Measures a backlog whose keys for deduplication have expired, which is the one that fills a Redis.
local function lasting_bytes(peer)
  lab:redis("FLUSHALL")
  local memory = measure.memory(lab)
  run(peer, "bulk", JOBS)
  lab:redis("EVAL", EXPIRE_ALL, "0")
  core.sleep(1) -- Redis shrinks its tables.
  return (measure.memory(lab) - memory) / JOBS
end

local function round(peer)
  local sample = { lasting = peer.samples[1] and peer.samples[1].lasting or lasting_bytes(peer) }
  local function phase(mode, count)
    local cpu = measure.cpu(lab)
    sample[mode] = run(peer, mode, count)
    sample[mode .. "_cpu"] = (measure.cpu(lab) - cpu) / count * 1e6
  end
  lab:redis("FLUSHALL")
  phase("single", SINGLES)
  lab:redis("FLUSHALL")
  local memory = measure.memory(lab)
  phase("bulk", JOBS)
  sample.bytes = (measure.memory(lab) - memory) / JOBS
  phase("drain", JOBS)
  sample.cpu = sample.bulk_cpu + sample.drain_cpu
  if peer.latency then
    latency(peer, sample)
  end
  return sample
end

local peers, chosen = {}, " " .. table.concat(arg, " ", math.min(2, #arg + 1)) .. " "
for _, peer in ipairs(ALL) do
  if not arg[2] or peer.name == "jobq" or chosen:find(" " .. peer.name .. " ", 1, true) then
    tune(peer)
    peer.samples, peers[#peers + 1] = {}, peer
  end
end
for number = 1, ROUNDS do
  io.stderr:write(("round %d of %d\n"):format(number, ROUNDS))
  for _, peer in ipairs(peers) do
    peer.samples[number] = round(peer)
  end
end

--- The median over the rounds of a measure; with `base`, of its ratio to that peer's in the same round.
local function summary(peer, key, base)
  local values = {}
  for i, sample in ipairs(peer.samples) do
    values[i] = sample[key] and (base and base.samples[i][key] / sample[key] or sample[key])
  end
  return values[1] and median(values)
end

local function print_table(title, columns, base)
  local titles = { title }
  for i, column in ipairs(columns) do
    titles[i + 1] = column[2]
  end
  measure.heading(titles)
  for i = base and 2 or 1, #peers do
    local peer = peers[i]
    local cells = { peer.name .. (peer.concurrency and not base and ", concurrency " .. peer.concurrency or "") }
    for j, column in ipairs(columns) do
      local value = summary(peer, column[1], base)
      cells[j + 1] = value and (base and ("%.2f"):format(value) or figure(value)) or ""
    end
    measure.row(cells)
  end
end

print(
  ("Redis %s, %d jobs, medians of %d rounds"):format(lab:redis("INFO", "server"):match("_version:(%S+)"), JOBS, ROUNDS)
)
print_table("", MEASURES)
print_table("jobq divided by", MEASURES, peers[1])
print_table("Redis µs for", PHASES)

local names, panels = {}, {}
for column = 1, 3 do
  panels[column] = { title = MEASURES[column][2], values = {} }
  for i, peer in ipairs(peers) do
    names[i], panels[column].values[i] = peer.name, summary(peer, MEASURES[column][1])
  end
end
print("\nThe chart is " .. Lab.write("build/bench/performance.svg", chart(names, panels)))
lab:close()
