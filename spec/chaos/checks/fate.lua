-- What became of each job agrees with what its producer was told, and with Redis's totals.
local excuses = require("spec.chaos.checks.excuses")

---@param job chaos.Job
---@return boolean finished
---@return boolean trimmed
---@return integer unfinished runs
local function summarize(job)
  local finished, trimmed, unfinished = false, false, 0
  for _, run in ipairs(job.runs) do
    local succeeded = run.ended ~= nil and not run.again
    finished, trimmed, unfinished =
      finished or succeeded, trimmed or run.done ~= nil, unfinished + (succeeded and 0 or 1)
  end
  return finished, trimmed, unfinished
end

---@param verdict chaos.Verdict
---@param job chaos.Job
---@param finished boolean
local function check_answer(verdict, job, finished)
  if job.cancel then
    verdict:count("withdrawn")
  elseif job.answer == "accepted" then
    verdict:count("accepted")
    if finished then
      verdict:count("finished")
    else
      verdict:violate("lost", "job %s was accepted, and never finished", job.id)
    end
  elseif job.answer == "duplicate" then
    verdict:violate("doubled", "job %s was sent once, and called a duplicate", job.id)
  elseif job.answer ~= "doubtful" and job.answer ~= "spawned" and job.runs[1] then
    verdict:violate("misreported", "job %s ran, although it was %s", job.id, job.answer or "never enqueued")
  elseif job.answer then
    verdict:count(job.answer)
  end
end

--- Redis's own totals show a trim that counted twice, or for a job that never ended, even if its worker was killed
--- before it could say so. After a rollback they may lack jobs that ran, but never an accepted one.
---@param history chaos.History
---@param verdict chaos.Verdict
return function(history, verdict)
  local rolled_back = excuses.between(history, excuses.ROLLBACK, 0, math.huge)
  local ended, unfinished = 0, 0
  for _, job in ipairs(history.jobs) do
    local finished, trimmed, runs = summarize(job)
    check_answer(verdict, job, finished)
    if job.cancel == "ok" and trimmed and not rolled_back then
      verdict:violate("misreported", "job %s was cancelled, and is done as well", job.id)
    end
    ended, unfinished = ended + (finished and not job.cancel and 1 or 0), unfinished + runs
  end
  local withdrawn = verdict.counts.withdrawn or 0
  local ran = { rolled_back and verdict.counts.finished or ended, ended + withdrawn }
  local ranges = { queued = ran, done = ran, cancelled = { 0, withdrawn }, died = { 0, unfinished } }
  for _, name in ipairs({ "queued", "done", "cancelled", "died", "lost", "expired", "superseded" }) do
    local total, range = history.totals[name] or 0, ranges[name] or { 0, 0 }
    if total < range[1] or total > range[2] then
      verdict:violate("miscounted", "Redis has %s = %d, and the ledger %d to %d", name, total, range[1], range[2])
    end
  end
end
