-- The record of a chaos run, kept outside Redis. Each process appends to a file of its own, a line for each event:
-- the machine's monotonic time, then one of
--
--   accepted ID QUEUE GROUP   an enqueue returned "queued", on the replicas asked for; GROUP may be left out
--   doubtful ID QUEUE GROUP   it returned `unknown` or `unconfirmed`
--   refused ID QUEUE GROUP    it failed with a code that means "certainly not stored"
--   duplicate ID QUEUE GROUP  it returned "duplicate", although that id had not been sent before
--   spawned ID QUEUE          jobq made this job itself, as for a schedule
--   cancel ID ANSWER          its producer asked to cancel it, and got "ok" or a code
--   start ID WORKER           a handler began
--   again ID WORKER           it returned, and asked for another run
--   end ID WORKER             it returned, with success
--   done ID WORKER            Redis accepted that worker's trim
--   fault KIND WORKER SINCE   a fault ended; WORKER is "-" unless one was its target
--   total NAME COUNT          one of a queue's totals at the end
--   violation KIND TEXT       a process saw one for itself
--
-- Any other word is a workload's own, and its events are in `history.other`.
local core = require("jobq.core")

local ledger = {}

---@class chaos.Run
---@field worker string
---@field at number
---@field ended? number
---@field again? boolean
---@field done? number

---@class chaos.Job
---@field id string
---@field answer? string what its enqueue was told
---@field sent? integer grows with each enqueue of one producer
---@field sent_at? number
---@field queue? string
---@field group? string
---@field cancel? string
---@field runs chaos.Run[] by their starts

---@class chaos.Fault
---@field kind string
---@field worker string
---@field since number
---@field at number its end

---@class chaos.History
---@field jobs chaos.Job[]
---@field by_id table<string, chaos.Job>
---@field faults chaos.Fault[] by their ends
---@field totals table<string, number> over all queues
---@field other table<string, {at: number, subject: string, rest: string}[]> by word
---@field sent integer

--- Each line is flushed, so that SIGKILL loses none.
---@param path string
---@return fun(...: string|number)
function ledger.writer(path)
  local file = assert(io.open(path, "a"))
  return function(...)
    file:write(("%.6f %s\n"):format(core.now(), table.concat({ ... }, " ")))
    file:flush()
  end
end

local function job_of(history, id)
  if not history.by_id[id] then
    history.by_id[id] = { id = id, runs = {} }
    history.jobs[#history.jobs + 1] = history.by_id[id]
  end
  return history.by_id[id]
end

--- A worker's events are in one file, so the run that it started last is the last of its own that has been read.
local function run_of(history, id, worker)
  local runs = job_of(history, id).runs
  for i = #runs, 1, -1 do
    if runs[i].worker == worker then
      return runs[i]
    end
  end
  error(("the ledger has an outcome of job %s on %s without a start"):format(id, worker))
end

local readers = {}

for _, answer in ipairs({ "accepted", "doubtful", "refused", "duplicate", "spawned" }) do
  readers[answer] = function(history, at, id, rest)
    local job = job_of(history, id)
    job.sent_at = at
    history.sent = history.sent + 1
    job.answer, job.sent, job.queue, job.group = answer, history.sent, rest:match("^%S+"), rest:match(" (%S+)")
  end
end

function readers.cancel(history, _, id, answer)
  job_of(history, id).cancel = answer
end

function readers.start(history, at, id, worker)
  table.insert(job_of(history, id).runs, { worker = worker, at = at })
end

function readers.again(history, at, id, worker)
  local run = run_of(history, id, worker)
  run.ended, run.again = at, true
end

readers["end"] = function(history, at, id, worker)
  run_of(history, id, worker).ended = at
end

function readers.done(history, at, id, worker)
  run_of(history, id, worker).done = at
end

function readers.fault(history, at, kind, rest)
  local worker, since = rest:match("^(%S+) (%S+)$")
  table.insert(history.faults, { kind = kind, worker = worker, since = tonumber(since), at = at })
end

function readers.total(history, _, name, count)
  history.totals[name] = (history.totals[name] or 0) + tonumber(count)
end

local function is_earlier(a, b)
  return a.at < b.at
end

---@param paths string[]
---@return chaos.History
function ledger.read(paths)
  local history = { jobs = {}, by_id = {}, faults = {}, totals = {}, other = {}, sent = 0 }
  for _, path in ipairs(paths) do
    for line in io.lines(path) do
      local at, what, subject, rest = line:match("^(%S+) (%a+) (%S+) ?(.*)$")
      assert(at, "a damaged line in " .. path)
      if readers[what] then
        readers[what](history, tonumber(at), subject, rest)
      else
        history.other[what] = history.other[what] or {}
        table.insert(history.other[what], { at = tonumber(at), subject = subject, rest = rest })
      end
    end
  end
  for _, job in ipairs(history.jobs) do
    table.sort(job.runs, is_earlier)
  end
  table.sort(history.faults, is_earlier)
  return history
end

return ledger
