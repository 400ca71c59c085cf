-- client:workers: the live workers, put together from what each last said on each of its partitions.
local core = require("jobq.core")
local every_queue = require("jobq.client.every_queue")

local MAX_JOBS_SHOWN = 20

local QUESTION = {
  script = "workers",
  needs = function(keys)
    return { keys.leases }
  end,
}

--- What a worker last said on one partition.
---@param entry table from the script
local function to_lease(entry)
  local worker = entry[1]
  local silence = entry[2]
  local packed = entry[3]
  local status = packed and core.unpack(packed) or { jobs = {} }
  local lease = status.about and core.unpack(status.about) or { concurrency = 1 }
  lease.worker = worker
  lease.silence = silence / 1e6
  lease.jobs = status.jobs
  lease.running = status.running or 0
  lease.busy = status.busy
  for _, job in ipairs(lease.jobs) do
    job.age = (job.age + silence) / 1e6
  end
  return lease
end

---@param replies table[]
local function to_leases(replies)
  local leases = {}
  for _, entries in ipairs(replies) do
    for _, entry in ipairs(entries) do
      leases[#leases + 1] = to_lease(entry)
    end
  end
  return leases
end

---@param lease table
---@return table worker
local function new_worker(lease)
  local host, pid = lease.worker:match("^(.*):(%d+):%x+$")
  return {
    id = lease.worker,
    host = host,
    pid = tonumber(pid),
    concurrency = lease.concurrency,
    started_at = lease.started_at,
    release = lease.release,
    queues = {},
    jobs = {},
  }
end

---@param known {worker: table, silence: number}
---@param queue string
---@param lease table
local function add_lease(known, queue, lease)
  local worker = known.worker
  if worker.queues[#worker.queues] ~= queue then
    table.insert(worker.queues, queue)
  end
  if lease.silence <= known.silence then -- The partition that heard from it last knows best.
    known.silence = lease.silence
    worker.running = lease.running
    worker.busy = lease.busy
  end
  for _, job in ipairs(lease.jobs) do
    job.queue = queue
    table.insert(worker.jobs, job)
  end
  table.sort(worker.jobs, function(a, b)
    if a.stuck ~= b.stuck then
      return a.stuck
    end
    return a.age > b.age
  end)
  worker.running = math.max(worker.running, #worker.jobs)
  worker.jobs = { (table.unpack or unpack)(worker.jobs, 1, MAX_JOBS_SHOWN) }
  worker.job = worker.jobs[1]
end

---@param client jobq.Client
---@param names? string[] only the workers of these queues, with their jobs there
---@return table[]? workers
---@return string? message
---@return string? code
return function(client, names)
  local found, message, code = every_queue(client, QUESTION, to_leases, names)
  if not found then
    return nil, message, code
  end
  for _, failure in ipairs(found.failures) do
    if failure.code ~= "redis" then -- A queue that this client cannot read does not hide the others.
      return nil, failure.message, failure.code
    end
  end
  local workers, by_id = {}, {}
  for _, of_queue in ipairs(found) do
    for _, lease in ipairs(of_queue.value) do
      if not by_id[lease.worker] then
        workers[#workers + 1] = new_worker(lease)
        by_id[lease.worker] = { worker = workers[#workers], silence = math.huge }
      end
      add_lease(by_id[lease.worker], of_queue.queue, lease)
    end
  end
  table.sort(workers, function(a, b)
    return a.id < b.id
  end)
  return workers
end
