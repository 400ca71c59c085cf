-- Automatic pipelining: the enqueues that one nginx worker's requests make on a partition share script calls.
-- A timer sends them at the end of the event loop's turn, and what comes meanwhile goes with the next call.
-- If that is a whole batch, a second timer sends it, so that Redis does not stand idle until nginx has read its reply.
local TimerTask = require("jobq.runtime.timer_task")
local core = require("jobq.core")
local Semaphore = require("ngx.semaphore")
local status = require("jobq.storage.status")

local CALLS_PER_TIMER = 200
local MIN_BATCH = 20 -- a batch is not split into parts smaller than this
local SLACK = 0.05 -- after a caller's deadline, for the timer to give it a better answer than "unknown"
local MAX_SPARE_SEMAPHORES = 1024

-- A semaphore has a finalizer, so making one for each request is costly. These are free again, with a count of 0.
local spare_semaphores = {}

--- One caller and its job.
---@class jobq.PipelineEntry
---@field encoded_job string
---@field deadline number
---@field semaphore table
---@field sent? boolean
---@field finished? boolean answered, or its caller has gone
---@field letter? string
---@field message? string
---@field code? string
---@field other_id? string

---@class jobq.Pipeline
---@field router jobq.Router
---@field partition jobq.Partition
---@field entries jobq.PipelineEntry[] not sent yet, oldest first
---@field sender jobq.TimerTask
---@field second_sender jobq.TimerTask
local Pipeline = {}
Pipeline.__index = Pipeline

---@param entry jobq.PipelineEntry
---@param letter? string
---@param message? string
---@param code? string
local function answer(entry, letter, message, code)
  if not entry.finished then
    entry.finished = true
    entry.letter = letter
    entry.message = message
    entry.code = code
    entry.semaphore:post(1)
  end
end

--- Takes the entries for one call. Many are sent in halves, so that Redis works on one while nginx answers the other.
---@param answered integer the entries of the call before
---@return jobq.PipelineEntry[] taken
---@return jobq.Request?
function Pipeline:take(answered)
  local taken, encoded_jobs, rest = {}, {}, {}
  for _, entry in ipairs(self.entries) do
    if not entry.finished then
      taken[#taken + 1] = entry
      encoded_jobs[#taken] = entry.encoded_job
    end
  end
  self.entries = rest
  if not taken[1] then
    return taken
  end
  for i = math.max(math.ceil((#encoded_jobs + answered) / 2), MIN_BATCH) + 1, #encoded_jobs do
    encoded_jobs[i] = nil
  end
  local request, last = self.partition:slice(encoded_jobs, 1)
  for i = 1, #taken do
    if i > last then
      rest[i - last] = taken[i]
      taken[i] = nil
    else
      taken[i].sent = true
    end
  end
  return taken, request
end

---@param entries jobq.PipelineEntry[]
---@return number? deadline of the first caller that is still waiting
local function earliest(entries)
  local deadline
  for _, entry in ipairs(entries) do
    if not entry.finished then
      deadline = math.min(deadline or math.huge, entry.deadline)
    end
  end
  return deadline
end

--- Retries until each caller's own deadline. A call that may have been applied is repeated unchanged, so that its
--- receipt matches. Any other is split up again, so that no job is sent after its caller was told "unavailable".
---@param entries jobq.PipelineEntry[]
---@param request jobq.Request
function Pipeline:deliver(entries, request)
  local router = self.router
  local uncertain = false
  local deadline = earliest(entries)
  while deadline do
    local pending = router:begin(request, deadline)
    pending.uncertain = uncertain
    local replies, message, code = router:finish(pending)
    local temporary = not replies and pending.failure.temporary
    local other_ids = replies and status.other_ids(replies[1]) or {}
    local returned = 0
    for i, entry in ipairs(entries) do
      if replies then
        entry.other_id = other_ids[i]
        answer(entry, status.letter(replies[1], i), replies.unconfirmed)
      elseif not temporary or entry.deadline <= math.max(deadline, core.now()) + SLACK then
        answer(entry, nil, message, code)
      elseif code ~= "unknown" then
        entry.sent = false
        returned = returned + 1
        table.insert(self.entries, returned, entry)
      end
    end
    uncertain = code == "unknown"
    deadline = uncertain and earliest(entries) or nil
  end
end

---@return boolean more
function Pipeline:flush()
  local answered = 0
  for _ = 1, CALLS_PER_TIMER do
    local entries, request = self:take(answered)
    if not request then
      return false
    end
    self:deliver(entries, request)
    answered = #entries
  end
  return true
end

--- Adds an entry, and returns whether a timer is going to send it.
---@param entry jobq.PipelineEntry
---@return boolean
function Pipeline:add(entry)
  table.insert(self.entries, entry)
  if self.sender.running and #self.entries >= MIN_BATCH then
    self.second_sender:start()
  end
  return self.sender:start()
end

---@param router jobq.Router
---@param partition jobq.Partition
---@return jobq.Pipeline
local function new_pipeline(router, partition)
  local pipeline = setmetatable({ router = router, partition = partition, entries = {} }, Pipeline)
  local function flush()
    return pipeline:flush()
  end
  pipeline.sender = TimerTask.new(flush)
  pipeline.second_sender = TimerTask.new(flush)
  return pipeline
end

---@param router jobq.Router
---@param partition jobq.Partition|{pipeline?: jobq.Pipeline}
---@param encoded_job string
---@param deadline number
---@return string|false|nil letter false if nginx has no timer to spare: the job is unsent
---@return string? message
---@return string? code
---@return string? other_id
return function(router, partition, encoded_job, deadline)
  local pipeline = partition.pipeline
  if not pipeline then
    pipeline = new_pipeline(router, partition)
    partition.pipeline = pipeline
  end
  local semaphore = table.remove(spare_semaphores) or Semaphore.new()
  local entry =
    { encoded_job = encoded_job, deadline = deadline, semaphore = semaphore, sent = false, finished = false }
  local has_timer = pipeline:add(entry)
  while has_timer and not entry.finished do
    local left = deadline + (entry.sent and SLACK or 0) - core.now()
    if left <= 0 and entry.sent then
      answer(entry, nil, "no answer from Redis within the timeout (the request may have been applied)", "unknown")
    elseif left <= 0 then
      answer(entry, nil, "no answer from Redis to earlier requests within the timeout", "unavailable")
    elseif entry.semaphore:wait(math.max(math.min(left, 2 * TimerTask.START_WITHIN), 0.001)) then
      spare_semaphores[math.min(#spare_semaphores + 1, MAX_SPARE_SEMAPHORES)] = entry.semaphore
    else
      has_timer = entry.finished or entry.sent or pipeline.sender.running == true
    end
  end
  if not entry.finished then
    entry.finished = true
    for i, other in ipairs(pipeline.entries) do
      if other == entry then
        table.remove(pipeline.entries, i)
        break
      end
    end
    return false
  end
  return entry.letter, entry.message, entry.code, entry.other_id
end
