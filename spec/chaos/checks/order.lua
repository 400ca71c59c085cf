-- In an ordered group no job starts before the one ahead of it has ended. No fault excuses that: a rollback or a lost
-- lease can only repeat what has run. A job whose enqueue was not confirmed has no known place, and is left out.
local excuses = require("spec.chaos.checks.excuses")

local function was_sent_first(a, b)
  return a.sent < b.sent
end

---@param history chaos.History
---@param verdict chaos.Verdict
---@param ahead chaos.Job
---@param job chaos.Job
local function check_pair(history, verdict, ahead, job)
  local ended, trimmed = math.huge, math.huge
  for _, run in ipairs(job.runs) do
    trimmed = math.min(trimmed, run.done or math.huge)
  end
  for _, run in ipairs(ahead.runs) do
    ended = math.min(ended, not run.again and run.ended or math.huge)
    local came_back = run.at > trimmed and excuses.was_leased(history, run)
    if came_back and not excuses.between(history, excuses.ROLLBACK, ahead.runs[1].at, run.at) then
      verdict:violate("disordered", "job %s of group %s ran after %s was done", ahead.id, job.group, job.id)
    end
  end
  if job.runs[1] and job.runs[1].at < ended then
    verdict:violate("disordered", "job %s of group %s started before %s had ended", job.id, job.group, ahead.id)
  end
  verdict:count("ordered")
end

---@param history chaos.History
---@param verdict chaos.Verdict
return function(history, verdict)
  local groups = {}
  for _, job in ipairs(history.jobs) do
    if job.group and job.answer == "accepted" and (verdict.settings[job.queue] or {}).ordered then
      local key = job.queue .. " " .. job.group
      groups[key] = groups[key] or {}
      table.insert(groups[key], job)
    end
  end
  for _, jobs in pairs(groups) do
    table.sort(jobs, was_sent_first)
    for i = 2, #jobs do
      check_pair(history, verdict, jobs[i - 1], jobs[i])
    end
  end
end
