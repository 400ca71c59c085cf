-- A producer process. It feeds each workload at a steady rate, with new ids, alone or in bulk, until the file
-- `plan.stop` exists.
local Random = require("spec.support.random")
local core = require("jobq.core")
local jobq = require("jobq")
local ledger = require("spec.chaos.ledger")
local workloads = require("spec.chaos.workloads")

local SLOW_SECONDS = 0.03 -- A few jobs are slow, so that a fault finds workers in the middle of one.
local MAX_CATCH_UP = 15 -- seconds of jobs, after an outage
local BULK, MAX_BULK = 120, 600
local ANSWERS = { queued = "accepted", duplicate = "duplicate", unknown = "doubtful" }
local EXPECTED = { unavailable = true, unknown = true, unconfirmed = true, full = true, queue_full = true }

---@class chaos.ProducerPlan
---@field name string
---@field options table the client's
---@field ledger string
---@field seed integer
---@field rate number jobs a second
---@field share number of each workload's `most`
---@field bulk_one_in integer
---@field slow_one_in integer
---@field backlog? integer it lets no more jobs than this wait in a queue, and keeps the other queues to their shares
---@field groups? integer of the ordered queue
---@field stop string
---@field count string a file in which it keeps the number of accepted jobs
local plan = dofile(arg[1])

---@class chaos.Feed what a workload knows of its producer
local feed = { name = plan.name, plan = plan, note = ledger.writer(plan.ledger), random = Random.new(plan.seed) }
feed.groups = plan.groups
local client = jobq.new(plan.options) --[[@as table]]
feed.client = client
local made, accepted, counter = 0, 0, assert(io.open(plan.count, "w"))

--- Passes on a call's results. Raises if it failed with a code that is not among `codes`, and that no fault explains.
function feed.expect(_, codes, result, message, code, ...)
  assert(result or EXPECTED[code] or codes[code], message)
  return result, message, code, ...
end

---@param workload chaos.Workload
---@return table
local function next_job(workload)
  made = made + 1
  local id = plan.name .. "." .. made
  local args = { id = id, sleep = feed.random:pick(plan.slow_one_in) == 1 and SLOW_SECONDS or nil }
  local options = { id = id }
  return { workload.new_job(feed, args, options) or "job", args, options }
end

---@return (string|false)[] statuses
---@return string? code
local function send(queue, jobs)
  if jobs[2] then
    local ids, said, code, _, statuses = feed:expect({}, queue:enqueue_many(jobs))
    return ids and said or statuses, code
  end
  local id, said, code = feed:expect({}, queue:enqueue(jobs[1][1], jobs[1][2], jobs[1][3]))
  return { id and said or (code == "unknown" or code == "unconfirmed") and "unknown" }, code
end

---@return integer accepted
local function produce(workload, queue, count)
  local jobs, before = {}, accepted
  for i = 1, count do
    jobs[i] = next_job(workload)
  end
  local statuses, code = (workload.send or send)(queue, jobs, feed)
  for i, job in ipairs(jobs) do
    -- A bulk call that failed does not say which of its stored jobs reached the replicas.
    local answer = code and plan.options.replicas and statuses[i] and "doubtful" or ANSWERS[statuses[i]] or "refused"
    feed.note(answer, job[3].id, workload.queue, job[3].group)
    accepted = accepted + (answer == "accepted" and 1 or 0)
  end
  for i, job in ipairs(workload.each and jobs or {}) do
    if statuses[i] then
      workload.each(feed, queue, job)
    end
  end
  if workload.after and not code then
    workload.after(feed, queue, jobs[1])
  end
  counter:seek("set")
  counter:write(accepted)
  counter:flush()
  return accepted - before
end

local function exists(path)
  return os.rename(path, path)
end

local streams = {}
for i, workload in ipairs(workloads) do
  local rate = math.min(plan.rate * workload.share, (workload.most or math.huge) * plan.share)
  local queue = client:queue(workload.queue, { attempts = 1000, backoff = 0.01 })
  streams[i] = { workload = workload, queue = queue, rate = rate, due = core.now(), sent = 0 }
end

--- Sends one call's worth of a workload, and returns the seconds that this stands for. A producer that is behind, after
--- an outage or on a busy machine, sends more at once.
local function advance(stream)
  local workload, random = stream.workload, feed.random
  local count = random:pick(plan.bulk_one_in) == 1 and random:pick(math.min(BULK, math.ceil(stream.rate))) or 1
  local is_ahead = stream.sent > workload.share * accepted
  if plan.backlog and (is_ahead or assert(stream.queue:stats()).waiting > plan.backlog) then
    return math.max(core.now() - stream.due, 0) + 0.05
  elseif workload.most then
    produce(workload, stream.queue, count)
    return math.max(core.now() - stream.due, 0) + count / stream.rate
  end
  local behind = core.now() - stream.due
  count = behind > 0.5 and random:pick(math.min(MAX_BULK, math.ceil(behind * stream.rate))) or count
  local sent = produce(workload, stream.queue, count)
  stream.sent = stream.sent + sent
  core.sleep(sent == 0 and 0.1 or 0)
  return sent / stream.rate
end

while not exists(plan.stop) do
  local soonest = math.huge
  for _, stream in ipairs(streams) do
    if stream.due <= core.now() then
      stream.due = math.max(stream.due, core.now() - MAX_CATCH_UP)
      stream.due = stream.due + advance(stream)
    end
    soonest = math.min(soonest, stream.due)
  end
  core.sleep(math.max(soonest - core.now(), 0))
end

for _, workload in ipairs(workloads) do
  if workload.stop then
    workload.stop(feed, client)
  end
end
