-- The states of docs/guarantees.md, in memory. Times are either now or far away, so it needs no clock.
local Model = {}
Model.__index = Model

function Model.new()
  local totals = { queued = 0, duplicates = 0, done = 0, retried = 0, died = 0, cancelled = 0, superseded = 0 }
  totals.expired, totals.lost, totals.discarded = 0, 0, 0
  return setmetatable(
    { live = {}, followup = {}, dead = {}, ended = {}, markers = {}, totals = totals, tick = 0 },
    Model
  )
end

function Model:count(total)
  self.totals[total] = self.totals[total] + 1
end

function Model:stamp()
  self.tick = self.tick + 1
  return self.tick
end

function Model:line_up(job)
  self.live[job.id], job.running, job.place, job.priority = job, false, self:stamp(), job.options.priority or 0
end

--- An endless marker outlives a job that has started.
function Model:unmark(job)
  if self.markers[job.id] == job and not (job.marked_for == math.huge and (job.running or job.has_run)) then
    self.markers[job.id] = nil
  end
end

function Model:finish(job, state)
  self:count(state)
  if state == "cancelled" then
    self:unmark(job)
  end
  if job.options.keep then
    self.ended[job.id] = { state = state, v = job.v, options = job.options }
  end
end

function Model:make_way(id)
  self.live[id] = nil
  if self.followup[id] then
    self:line_up(self.followup[id])
    self.followup[id] = nil
  end
end

--- The group to enqueue an id in. model_groups.lua has them.
function Model.group_for()
  return nil
end

function Model:is_full()
  local stats = self.max_waiting and self:stats()
  return stats and stats.waiting + stats.delayed >= self.max_waiting
end

--- With another argument it is a fresh job, which no run has put off.
function Model:replace(job, v, options)
  local is_fresh, has_start = job.v ~= v, (options.delay or options.debounce) ~= nil
  job.failures = is_fresh and 0 or job.failures
  job.v, job.options = v, options
  if has_start then
    job.is_head = job.is_head and job.delayed and not is_fresh
    job.delayed, job.is_put_off = true, false
  elseif is_fresh and job.delayed and job.is_put_off then
    job.delayed = false
    self:line_up(job)
  end
end

function Model:enqueue(name, v, o)
  local id, followup, slot = o.id, self.followup[o.id], self.live[o.id]
  local live = slot and not slot.cancelled and slot
  for _, copy in pairs({ live or nil, followup }) do
    if copy.name ~= name or copy.options.group ~= o.group then
      return "conflict"
    end
  end
  local waiting, replaces = followup or live and not live.running and live, o.replace or o.debounce
  if waiting and replaces then
    self:replace(waiting, v, o)
    return "replaced"
  elseif waiting or live and (o.unique_until or live.options.unique_until) or not replaces and self.markers[id] then
    self:count("duplicates")
    return "duplicate"
  end
  if self:is_full(o.group) then
    return "queue_full"
  end
  local job = { id = id, name = name, v = v, options = o, failures = 0, marked_for = o.dedup }
  job.delayed, job.enqueued = (o.delay or o.debounce) ~= nil, self:stamp()
  self.markers[id] = not replaces and o.dedup > 0 and job or self.markers[id]
  if slot then
    self.followup[id] = job
  else
    self:line_up(job)
  end
  self:count("queued")
  return "queued"
end

local function is_ahead(job, other)
  return job.priority > other.priority or job.priority == other.priority and job.place < other.place
end

--- The waiting job that is next. With `among`, a set of jobs, the next of those; with `name`, of those that have it.
function Model:next_job(among, name)
  local best
  for _, job in pairs(self.paused and {} or self.live) do
    local counts = (not among or among[job]) and (not name or job.name == name)
    if not job.delayed and not job.running and counts and (not best or is_ahead(job, best)) then
      best = job
    end
  end
  return best
end

function Model:fetch()
  local job = self:next_job()
  if job then
    job.running = true
  end
  return job
end

--- `how` is "done", "fail", "back off", "fatal" or "later". Only the first of the two failures is retried at once.
function Model:settle(job, how)
  local id, followup = job.id, self.followup[job.id]
  job.has_run = true
  if job.cancelled or how == "done" then
    if not job.cancelled then
      self:finish(job, "done")
    end
    return self:make_way(id)
  end
  local waits = how == "later" or how == "back off"
  how = how == "back off" and "fail" or how
  local failures = job.failures + (how == "later" and 0 or 1)
  local dies = how == "fatal" or how == "fail" and failures >= job.options.attempts
  if followup then
    if followup.v ~= job.v then
      self:count("superseded")
      return self:make_way(id)
    end
    job, self.followup[id] = followup, nil
    self.totals.died = self.totals.died + (dies and 1 or 0)
  end
  job.failures, job.has_run, job.is_put_off = failures, true, waits
  if dies then
    self:count("died")
    self.totals.discarded = self.totals.discarded + (self.dead[id] and 1 or 0)
    self.live[id], self.ended[id], self.dead[id], job.at = nil, nil, job, self:stamp()
  else
    job.delayed = waits or followup and followup.delayed or false
    self.totals.retried = self.totals.retried + (how == "fail" and 1 or 0)
    self:line_up(job)
  end
end

function Model:cancel(id)
  local job, followup = self.live[id], self.followup[id]
  local found = followup or job and not job.cancelled
  if job and not job.cancelled then
    self:finish(job, "cancelled")
    job.cancelled, self.live[id] = true, job.running and job or nil
  end
  if followup then
    self:finish(followup, "cancelled")
  end
  self.followup[id] = nil
  return found and "ok" or "not_found"
end

function Model:retry(id)
  local job = self.dead[id]
  if not job or self.live[id] then
    return job and "conflict" or "not_found"
  end
  self.dead[id], job.failures, job.delayed = nil, 0, false
  self:count("retried")
  self:line_up(job)
  return "ok"
end

function Model:retry_dead()
  local dead, count = {}, 0
  for _, job in pairs(self.dead) do
    dead[#dead + 1] = job
  end
  table.sort(dead, function(a, b)
    return a.at < b.at
  end)
  for _, job in ipairs(dead) do
    count = count + (self:retry(job.id) == "ok" and 1 or 0)
  end
  return count
end

local function state_of(job)
  return job.running and "running" or job.delayed and "delayed" or "waiting"
end

Model.state_of = state_of

--- It is for an id with no running copy, and the job gets its place with a worker's next step.
function Model:promote(id)
  local job = self.live[id]
  if not (job and job.delayed) then
    return self:get(id) == "not_found" and "not_found" or "conflict"
  end
  job.delayed = false
  self:line_up(job)
  return "ok"
end

function Model:delete(id)
  if not (self.dead[id] or self.ended[id]) then
    return self:get(id) == "not_found" and "not_found" or "conflict"
  elseif self.dead[id] then
    self:unmark(self.dead[id])
  end
  self.dead[id], self.ended[id] = nil, nil
  return "ok"
end

--- Cancels the live copies and follow-ups that `is_chosen` picks, and returns their number.
function Model:cancel_where(is_chosen)
  local count = 0
  for _, copies in ipairs({ self.followup, self.live }) do
    for id, job in pairs(copies) do
      if is_chosen(job) then
        self:finish(job, "cancelled")
        copies[id], count = nil, count + 1
      end
    end
  end
  return count
end

function Model:purge(state)
  if state ~= "dead" then
    return self:cancel_where(function(job)
      return state_of(job) == state
    end)
  end
  local count = 0
  for id, job in pairs(self.dead) do
    self:unmark(job)
    self.dead[id], count = nil, count + 1
  end
  return count
end

--- The newest copy's state, argument and meta.
function Model:get(id)
  local job = self.followup[id] or self.live[id] and not self.live[id].cancelled and self.live[id]
  local dead, ended = self.dead[id], self.ended[id]
  if job then
    return state_of(job), job.v, job.options.meta
  elseif ended then
    return ended.state, ended.v, ended.options.meta
  end
  return dead and "dead" or "not_found", dead and dead.v, dead and dead.options.meta
end

function Model:stats()
  local stats = {
    waiting = 0,
    delayed = 0,
    blocked = 0,
    running = 0,
    dead = 0,
    paused = self.paused or false,
    totals = self.totals,
  }
  stats.groups = 0
  for _, copies in ipairs({ self.live, self.followup, self.dead }) do
    for _, job in pairs(copies) do
      local state = copies == self.dead and "dead" or state_of(job)
      stats[state] = stats[state] + 1
    end
  end
  return stats
end

return Model
