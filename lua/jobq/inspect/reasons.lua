-- Why a job that is live is not running, in sentences.
local copies = require("jobq.inspect.copies")
local group = require("jobq.inspect.group")
local log = require("jobq.util.log")
local settings = require("jobq.inspect.settings")
local text = require("jobq.util.text")

local reasons = {}

local BLOCKED = "It waits for its children to end."

--- Why a delayed job has a time. It needs nothing but the record, so a list can say it of each.
---@param job jobq.Record
---@return string
function reasons.delay(job)
  local options = job.opts or {}
  if job.reason == "unhandled" then
    return "No worker has had a handler for its name. It is put off without using attempts, and is dead after 24 hours."
  elseif job.reason == "backoff" then
    local attempts = text.count(options.attempts or 3)
    return ("Attempt %d of %s failed, and it waits for its retry."):format(job.attempt, attempts)
  elseif job.reason == "sleep" then
    return "It sleeps after its last step."
  elseif job.reason == "debounce" and options.debounce then
    return ("It is debounced: it starts %s after the last request."):format(text.exact_duration(options.debounce))
  elseif job.reason == "later" then
    return "Its handler has put it off."
  end
  return "It was enqueued for a later time."
end

--- Says why a group starts no job now or, given the id of one that is waiting, why it does not start that one.
---@param state jobq.GroupState from group.state
---@param id? string
---@return string? reason
function reasons.of_group(state, id)
  if state.paused then
    return "its group is paused"
  elseif state.throttled_for > 0 then
    return ("its group is throttled for %.1f s more"):format(state.throttled_for)
  elseif state.ordered and state.head and state.head ~= id and (id or state.held) then
    return ("its group is ordered, and it is behind the job '%s'"):format(log.printable(state.head))
  elseif state.full then
    return ("its group is full, with %d running"):format(state.running)
  elseif state.rate_wait > 0 then
    return ("its group's rate allows no job for %.1f s more"):format(state.rate_wait)
  end
end

--- The same as a sentence.
---@param state jobq.GroupState
---@param id? string
---@return string?
local function group_sentence(state, id)
  local reason = reasons.of_group(state, id)
  return reason and reason:gsub("^%l", string.upper) .. "."
end

---@class jobq.Reason
---@field text? string absent if nothing holds the job up
---@field head? string the id of the job that it is behind in its group
---@field job? jobq.Copy the job that is the cause

--- What keeps a waiting job from starting, where its id and its group do not.
---@param queue any
---@return jobq.Reason?
---@return string? message
---@return string? code
local function of_queue(queue)
  local stats, message, code = queue:stats()
  if not stats then
    return nil, message, code
  end
  local set
  set, message, code = settings.read(queue)
  if not set then
    return nil, message, code
  elseif stats.paused then
    return { text = "Its queue is paused." }
  elseif stats.workers == 0 then
    return { text = "No worker serves its queue." }
  elseif set.concurrency and stats.running >= set.concurrency then
    return { text = ("Its queue is at its concurrency of %s."):format(text.count(set.concurrency)) }
  elseif set.rate then
    local template = "It waits for its turn in a queue that starts at most %s per %s."
    return { text = template:format(text.counted(set.rate.n, "job"), text.exact_duration(set.rate.per)) }
  end
  return { text = "It waits for its turn, and for a worker with a free slot." }
end

--- Why the job at a group's head does not run, if the group is stopped. The job is read only if it is the cause.
---@param queue any
---@param state jobq.GroupState
---@return jobq.Reason?
---@return string? message
---@return string? code
function reasons.of_head(queue, state)
  if state.held and state.running > 0 then
    return { text = "It is running, and the rest of its group waits for it." }
  elseif state.held then
    local found, message, code = copies.of(queue, state.head)
    if not found then
      return nil, message, code
    end
    for _, job in ipairs(found) do
      if job.state == "delayed" then
        return { text = reasons.delay(job), job = job }
      elseif job.state == "blocked" then
        return { text = BLOCKED, job = job }
      end
    end
  end
  return { text = group_sentence(state, state.head) }
end

---@param queue any
---@param job jobq.Copy
---@param others jobq.Copy[] the other copies of its id
---@return jobq.Reason?
---@return string? message
---@return string? code
function reasons.of_job(queue, job, others)
  if job.state == "delayed" then
    return { text = reasons.delay(job) }
  elseif job.state == "blocked" then
    return { text = BLOCKED }
  elseif job.state ~= "waiting" then
    return {}
  end
  for _, other in ipairs(others) do
    if other.state == "running" then
      return { text = "Another copy of its id is running, and this one follows it." }
    elseif other.steps and copies.LIVE[other.state] then
      return { text = "Another copy of its id has begun its steps, and this one follows it." }
    end
  end
  if job.group then
    local state, message, code = group.state(queue:group(job.group))
    if not state then
      return nil, message, code
    end
    local held_up = group_sentence(state, job.id)
    if held_up then
      return { text = held_up, head = state.head ~= job.id and state.head or nil }
    end
  end
  return of_queue(queue)
end

return reasons
