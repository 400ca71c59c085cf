-- A producer process. It sends each id once, alone or in bulk, at a steady rate, until the file `plan.stop` exists.
local Random = require("spec.support.random")
local core = require("jobq.core")
local jobq = require("jobq")
local ledger = require("spec.chaos.ledger")

local SLOW_ONE_IN, SLOW_SECONDS = 50, 0.03 -- so that a fault finds workers in the middle of jobs
local OPTIONS_ONE_IN, DELAY = 10, 1 -- such a job has meta, retry options and a delay, which a promotion cuts short
local MAX_CATCH_UP = 2 -- seconds of jobs, after an outage
local ANSWERS = { queued = "accepted", duplicate = "duplicate", unknown = "doubtful" }
local EXPECTED = { unavailable = true, unknown = true, unconfirmed = true }

local plan = dofile(arg[1])
local note, random = ledger.writer(plan.ledger), Random.new(plan.seed)
local client = jobq.new(plan.options) --[[@as table]]
local queue = client:queue("q", { attempts = 1000, backoff = 0.01 })
local made, accepted = 0, 0

---@return table
local function next_job()
  made = made + 1
  local id = plan.name .. "." .. made
  local args, options = { id = id, sleep = random:pick(SLOW_ONE_IN) == 1 and SLOW_SECONDS or nil }, { id = id }
  if random:pick(OPTIONS_ONE_IN) == 1 then
    args.trace, options.meta = "t" .. made, { trace = "t" .. made }
    options.backoff, options.deadline, options.delay = { 0.01, 0.02 }, 86400, DELAY
  end
  return { "job", args, options }
end

--- A job may be running or gone by now, so any answer is fine that is about the right job.
---@param job table
local function promote(job)
  local ok, message, code = queue:promote(job[3].id)
  assert(ok or EXPECTED[code] or code == "conflict" or code == "not_found", message)
  local records
  records, message, code = queue:get_many({ job[3].id })
  assert(records or EXPECTED[code], message)
  assert(not (records and records[1]) or records[1].meta.trace == job[2].trace, "this is another job's meta")
end

---@param jobs table[]
---@return (string|false)[] statuses
---@return string? code
local function send(jobs)
  if jobs[2] then
    local ids, said, code, _, statuses = queue:enqueue_many(jobs)
    assert(ids or EXPECTED[code], said)
    return ids and said or statuses, code
  end
  local id, said, code = queue:enqueue(jobs[1][1], jobs[1][2], jobs[1][3])
  assert(id or EXPECTED[code], said)
  return { id and said or code ~= "unavailable" and "unknown" }, code
end

local due = core.now()
while not os.rename(plan.stop, plan.stop) do
  local jobs = {}
  for i = 1, random:pick(4) == 1 and random:pick(120) or 1 do
    jobs[i] = next_job()
  end
  local statuses, code = send(jobs)
  for i, job in ipairs(jobs) do
    -- A bulk call that failed does not say which of its stored jobs reached the replicas.
    local answer = code and plan.options.replicas and statuses[i] and "doubtful" or ANSWERS[statuses[i]] or "refused"
    note(answer, job[3].id)
    accepted = accepted + (answer == "accepted" and 1 or 0)
  end
  if not code and jobs[1][3].delay then
    promote(jobs[1])
  end
  if accepted >= plan.jobs and plan.enough then
    assert(io.open(plan.enough, "w")):close()
    plan.enough = nil
  end
  due = math.max(due, core.now() - MAX_CATCH_UP) + #jobs / plan.rate
  core.sleep(math.max(due - core.now(), 0))
end
