-- The `concurrency` and `rate` of each queue, group and limiter hold, by the handlers' own times.
local excuses = require("spec.chaos.checks.excuses")

-- A handler reads the clock a moment after its worker has let it start, and the process can be preempted in between.
local RATE_SLACK = 0.15

local function is_earlier(a, b)
  return a.at < b.at
end

--- The most runs at one time, and the start of the one that made it so many.
local function most_together(history, runs)
  local ends, over, most, at = {}, 0, 0, 0
  for i, run in ipairs(runs) do
    ends[i] = excuses.end_of(history, run)
  end
  table.sort(ends)
  for i, run in ipairs(runs) do
    while over < i - 1 and ends[over + 1] <= run.at do
      over = over + 1
    end
    if i - over > most then
      most, at = i - over, run.at
    end
  end
  return most, at
end

--- The most starts within so many seconds, and the last of them. A stop can come just before a start, and hold it up.
local function most_started(history, runs, seconds)
  local starts, first, most, at = {}, 1, 0, 0
  for _, run in ipairs(runs) do
    if not excuses.between(history, excuses.STOP, run.at, run.at, run.worker) then
      starts[#starts + 1] = run.at
      while starts[first] <= run.at - seconds do
        first = first + 1
      end
      if #starts - first + 1 > most then
        most, at = #starts - first + 1, run.at
      end
    end
  end
  return most, at
end

---@param history chaos.History
---@param verdict chaos.Verdict
---@param runs chaos.Run[]
---@param limits {label: string, whose: string, concurrency?: integer, rate?: number[], kind?: string}
local function check(history, verdict, runs, limits)
  local function judge(what, limit, most, at)
    verdict:peak(limits.label .. " " .. what, most, limit)
    if most > limit then
      local message = "%s had %d at %.3f, for a %s of %d"
      verdict:violate(limits.kind or "over_" .. what, message, limits.whose, most, at, what, limit)
    end
  end
  table.sort(runs, is_earlier)
  if limits.concurrency then
    judge("concurrency", limits.concurrency, most_together(history, runs))
  end
  if limits.rate then
    judge("rate", limits.rate[1], most_started(history, runs, limits.rate[2] - RATE_SLACK))
  end
end

local function leased_runs(history, queue)
  local all, by_group = {}, {}
  for _, job in ipairs(history.jobs) do
    for _, run in ipairs(job.queue == queue and job.runs or {}) do
      if excuses.was_leased(history, run) then
        all[#all + 1] = run
        if job.group then
          by_group[job.group] = by_group[job.group] or {}
          table.insert(by_group[job.group], run)
        end
      end
    end
  end
  return all, by_group
end

--- A limiter takes its slots back once a lease has run out. Its job may be recovered later than that, or not at all, so
--- here an accepted finish does not show that a stopped worker had its lease.
local function held_its_slot(history, run)
  return excuses.was_leased(history, run)
    and not excuses.between(history, excuses.STOP, run.at, excuses.end_of(history, run), run.worker)
end

---@param history chaos.History
---@param verdict chaos.Verdict
---@param limits table
local function check_limiters(history, verdict, limits)
  local all, by_host = {}, {}
  for _, event in ipairs(history.other.calls or {}) do
    local granted
    for _, run in ipairs(history.by_id[event.subject].runs) do
      granted = run.at <= event.at and run or granted
    end
    if excuses.was_leased(history, granted) then
      table.insert(all, granted)
    end
    if held_its_slot(history, granted) then
      by_host[event.rest] = by_host[event.rest] or {}
      table.insert(by_host[event.rest], granted)
    end
  end
  check(history, verdict, all, { label = "limiter", whose = "the limiter", rate = limits.rate, kind = "over_limiter" })
  for host, runs in pairs(by_host) do
    local bounds = { label = "limiter", whose = host, concurrency = limits.concurrency, kind = "over_limiter" }
    check(history, verdict, runs, bounds)
  end
end

---@param history chaos.History
---@param verdict chaos.Verdict
return function(history, verdict)
  for _, limits in pairs(verdict.limiters) do
    check_limiters(history, verdict, limits)
  end
  for queue, s in pairs(verdict.settings) do
    if next(s) then
      local all, by_group = leased_runs(history, queue)
      verdict:count("limited", #all)
      check(history, verdict, all, { label = "queue", whose = queue, concurrency = s.concurrency, rate = s.rate })
      for group, runs in pairs(by_group) do
        check(history, verdict, runs, {
          label = s.ordered and "ordered" or "group",
          whose = ("group %s of %s"):format(group, queue),
          concurrency = s.ordered and 1 or s.group_concurrency,
          rate = s.group_rate,
          kind = s.ordered and "overlapping",
        })
      end
    end
  end
end
