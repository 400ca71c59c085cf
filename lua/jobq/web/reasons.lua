-- Why a job that is live is not running, in sentences.
local copies = require("jobq.queue.copies")
local group = require("jobq.queue.group")
local must = require("jobq.web.http").must
local parts = require("jobq.web.parts")
local settings = require("jobq.queue.settings")
local text = require("jobq.web.text")

local reasons = {}

local BLOCKED = "It waits for its children to end."

--- Why a delayed job has a time. It needs nothing but the record, so a list can say it of each.
---@param job jobq.Record
---@return string
function reasons.delay(job)
  local options = job.opts or {}
  local asked = options.at or options.delay and (job.enqueued_at or 0) + options.delay
  if job.unhandled_since then
    return "No worker has had a handler for its name. It is put off without using attempts, and is dead after 24 hours."
  elseif job.attempt > 0 and job.error then
    return ("Attempt %d of %s failed, and it waits for its retry."):format(
      job.attempt,
      text.count(options.attempts or 3)
    )
  elseif job.steps then
    return "It sleeps, or has been put off, after its last step."
  elseif options.debounce then
    return ("It is debounced: it starts %s after the last request."):format(text.exact_duration(options.debounce))
  elseif asked and math.abs(asked - job.run_at) < 1 then
    return "It was enqueued for a later time."
  end
  return "Its handler has put it off."
end

--- What keeps a queue from starting its next job, if anything does.
---@param queue any
---@return string?
function reasons.of_queue(queue)
  local stats, set = must(queue:stats()), must(settings.read(queue))
  if stats.paused then
    return "Its queue is paused."
  elseif stats.workers == 0 then
    return "No worker serves its queue."
  elseif set.concurrency and stats.running >= set.concurrency then
    return ("Its queue is at its concurrency of %s."):format(text.count(set.concurrency))
  elseif set.rate then
    local template = "It waits for its turn in a queue that starts at most %s per %s."
    return template:format(text.counted(set.rate.n, "job"), text.exact_duration(set.rate.per))
  end
end

--- What in its group keeps a waiting job from starting, if anything does.
---@param state jobq.GroupState
---@param id string
---@return string?
local function of_group(state, id)
  local reason = group.why_waiting(state, id)
  return reason and reason:gsub("^%l", string.upper) .. "."
end

--- Why the job at a group's head does not run, if the group is stopped. The job is read only if it is the cause.
---@param queue any
---@param state jobq.GroupState
---@return string? reason
---@return jobq.Copy? job
function reasons.of_head(queue, state)
  if state.held and state.running > 0 then
    return "It is running, and the rest of its group waits for it."
  end
  for _, job in ipairs(state.held and must(copies.of(queue, state.head)) or {}) do
    if job.state == "delayed" then
      return reasons.delay(job), job
    elseif job.state == "blocked" then
      return BLOCKED, job
    end
  end
  return of_group(state, state.head)
end

---@param queue any
---@param job jobq.Copy
---@param others jobq.Copy[] the other copies of its id
---@return any
function reasons.of_job(queue, job, others)
  if job.state == "delayed" then
    return reasons.delay(job)
  elseif job.state ~= "waiting" then
    return job.state == "blocked" and BLOCKED or nil
  end
  for _, other in ipairs(others) do
    if other.state == "running" then
      return "Another copy of its id is running, and this one follows it."
    elseif other.steps and copies.LIVE[other.state] then
      return "Another copy of its id has begun its steps, and this one follows it."
    end
  end
  local state = job.group and must(group.state(queue:group(job.group)))
  local held_up = state and of_group(state, job.id)
  if held_up and state.head and state.head ~= job.id then
    return { held_up, " ", parts.link({ queue = queue.name, id = state.head }, "Open the job at its head") }
  end
  return held_up or reasons.of_queue(queue) or "It waits for its turn, and for a worker with a free slot."
end

return reasons
