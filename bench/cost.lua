-- Redis's instructions for one job at a time, as callgrind counts them: bench/run cost
--
-- A peer is a program `PEER ROLE URL`. As `producer` it enqueues one job for each line of its input, and prints a line
-- when Redis has answered. As `worker` it prints a line for each job that Redis has removed.
local Lab = require("spec.support.lab")
local callgrind = require("bench.callgrind")
local core = require("jobq.core")
local measure = require("bench.measure")

local WARM_UP = 20 -- These jobs pay for connections and for loading scripts, and are not counted.
local ENQUEUES = 500
local JOBS = 150
local SETTLE_SECONDS = 0.02 -- After a job, a worker has this long to become idle.

local JOBQ = "lua5.4 bench/cost/jobq.lua"
local BULLMQ = { name = "BullMQ, with deduplication", program = "node build/bench/cost/bullmq.js" }
local PEERS = {
  { name = "jobq", program = JOBQ },
  { name = "jobq, through `EVALSHA`", program = JOBQ, login = "scripts:secret@" },
  { name = "jobq, with two tags", program = "env TAGS=1 " .. JOBQ },
  { name = "[by hand](#by-hand), on jobq's keys", program = "lua5.4 bench/cost/floor.lua" },
  BULLMQ,
}

local lab = Lab.new()

--- Starts a peer in a role, with pipes for its input and output.
local function start(peer, role)
  local url = ("redis://%s127.0.0.1:%d"):format(peer.login or "", lab.server.port)
  local input_path, output_path = lab:path(), lab:path()
  lab:shell(("mkfifo %s %s"):format(input_path, output_path))
  local command = ("exec %s %s %s <%s >%s"):format(peer.program, role, url, input_path, output_path)
  local process = lab:spawn({ "/bin/sh", "-c", command })
  local input = assert(io.open(input_path, "w"))
  local output = assert(io.open(output_path))
  local program = {}
  function program.order()
    input:write("\n")
    input:flush()
  end
  function program.await_line()
    if not output:read() then
      error(("the %s of %s has ended: %s"):format(role, peer.name, process:output()))
    end
  end
  function program.stop()
    process:kill()
    input:close()
    output:close()
  end
  return program
end

---@param count integer
---@param action fun()
---@return number instructions for each call
local function cost_of(count, action)
  for _ = 1, WARM_UP do
    action()
  end
  local before = callgrind.count(lab)
  for _ = 1, count do
    action()
  end
  return (callgrind.count(lab) - before) / count
end

local function cost_of_enqueue(peer)
  lab:redis("FLUSHALL")
  local producer = start(peer, "producer")
  local cost = cost_of(ENQUEUES, function()
    producer.order()
    producer.await_line()
  end)
  producer.stop()
  return cost
end

local function cost_of_job(peer)
  lab:redis("FLUSHALL")
  local producer = start(peer, "producer")
  local worker = start(peer, "worker")
  local cost = cost_of(JOBS, function()
    producer.order()
    producer.await_line()
    worker.await_line()
    core.sleep(SETTLE_SECONDS)
  end)
  producer.stop()
  worker.stop()
  return cost
end

local function main()
  callgrind.start_server(lab)
  lab:redis("ACL", "SETUSER", "scripts", "on", ">secret", "~*", "+@all", "-fcall", "-function")
  local costs = {}
  for _, peer in ipairs(PEERS) do
    costs[peer] = { enqueue = cost_of_enqueue(peer), job = cost_of_job(peer) }
  end
  print("Redis " .. lab:redis("INFO", "server"):match("_version:(%S+)"))
  measure.heading({ "Redis's instructions", "one enqueue", "of BullMQ's", "one job, enqueue to trim", "of BullMQ's" })
  for _, peer in ipairs(PEERS) do
    local cells = { peer.name }
    for _, kind in ipairs({ "enqueue", "job" }) do
      table.insert(cells, measure.figure(costs[peer][kind]))
      table.insert(cells, ("%.2f"):format(costs[peer][kind] / costs[BULLMQ][kind]))
    end
    measure.row(cells)
  end
end

local ok, problem = xpcall(main, debug.traceback)
lab:close()
assert(ok, problem)
