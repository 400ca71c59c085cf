-- Runs a worker until its queues have no live job, without waiting for delays, backoffs and the timeouts of receives.
local Worker = require("jobq.worker")
local check = require("jobq.util.check")
local control = require("jobq.queue.control")
local core = require("jobq.core")
local holds = require("jobq.queue.holds")
local list = require("jobq.queue.list")
local measure = require("jobq.queue.stats").measure
local runtime = require("jobq.runtime")

local OPTIONS = { max_jobs = check.whole(1), timeout = check.seconds(0, math.huge) }
local LIVE = { "waiting", "delayed", "blocked", "running" }
local PAUSE = 0.01 -- while jobs wait for a rate limit, or for another worker
local TOGETHER = 1 -- Timeouts within so many seconds of the first are skipped with it.

--- What a worker has left in its queues.
---@class jobq.Left
---@field live string[] for each state and queue, how many
---@field first_delay number the time at which the first delayed job is due
---@field first_timeout number
---@field is_busy? boolean a job is waiting or running
---@field listener? jobq.Record one that waits for a signal

--- Passes on a result, and raises a failure as a table.
---@param result any
---@return any
local function must(result, message, code)
  if code then
    error({ message = tostring(message), code = code }, 0)
  end
  return result
end

--- Ends the receives whose timeouts come by a time, and returns the time of the next.
---@param partitions jobq.Partitions
---@param latest number
---@return number
local function skip_timeouts(partitions, latest)
  local first = math.huge
  local call = { script = "skip_timeouts", words = { ("%.0f"):format(latest * 1e6) }, receipt = true }
  must(partitions:walk(call, function(reply)
    first = math.min(first, reply[3] and reply[3] / 1e6 or math.huge)
    return true
  end))
  return first
end

---@param left jobq.Left
---@param partitions jobq.Partitions
local function survey(left, partitions)
  local stats = must(measure({ _partitions = partitions }))
  if stats.paused and stats.waiting + stats.delayed > 0 then
    must(nil, ("queue '%s' has jobs, and is paused"):format(partitions.name), "conflict")
  end
  for _, state in ipairs(LIVE) do
    if stats[state] > 0 then
      table.insert(left.live, ("%d %s in '%s'"):format(stats[state], state, partitions.name))
    end
  end
  left.is_busy = left.is_busy or stats.waiting + stats.running > 0
  if stats.delayed > 0 then
    local first = must(list.page(partitions, { state = "delayed", limit = 1 }))[1]
    left.first_delay = math.min(left.first_delay, first and first.run_at or 0)
  end
  if stats.blocked > 0 then
    left.first_timeout = math.min(left.first_timeout, skip_timeouts(partitions, 0))
    for _, job in ipairs(must(list.page(partitions, { state = "blocked", limit = 1000 }))) do
      left.listener = left.listener or job.signals and job
    end
  end
end

--- Lets the next thing happen that needs only time. A job that comes before a timeout may send the awaited signal.
---@param worker jobq.Worker
---@return jobq.Left
local function advance(worker)
  local left = { live = {}, first_delay = math.huge, first_timeout = math.huge }
  for _, queue in ipairs(worker._queues) do
    survey(left, queue.partitions)
  end
  for _, queue in ipairs(worker._queues) do
    if left.first_timeout < left.first_delay and not left.is_busy then
      skip_timeouts(queue.partitions, math.min(left.first_timeout + TOGETHER, left.first_delay))
    elseif left.first_delay < math.huge then
      must(control.skip_time(queue.partitions))
    end
  end
  return left
end

---@param worker jobq.Worker|{run: function}
---@param most integer
---@param timeout number
---@return integer ran
local function drain(worker, most, timeout)
  local total, deadline = 0, core.now() + timeout
  while true do
    local ran = must(worker:run({ burst = true, max_jobs = most - total }))
    local left = advance(worker)
    local live = table.concat(left.live, ", ")
    local is_still = ran == 0 and not left.is_busy and math.min(left.first_delay, left.first_timeout) == math.huge
    total = total + ran
    if live == "" and ran == 0 or live == "" and total >= most then -- The last run may have left undos to enqueue.
      return total
    elseif total >= most then
      must(nil, ("jobs are left after max_jobs, %d runs: %s"):format(total, live), "too_big")
    elseif is_still and left.listener then
      local format = "jobs are left after %d runs: %s. The job '%s' has no timeout. %s"
      must(nil, format:format(total, live, left.listener.id, holds.of_record(left.listener).message), "conflict")
    elseif live ~= "" and core.now() > deadline then
      must(nil, ("jobs are left after %g s and %d runs: %s"):format(timeout, total, live), "timeout")
    elseif ran == 0 then
      runtime.current().sleep(PAUSE)
    end
  end
end

---@param worker jobq.Worker
---@param options? {max_jobs?: integer, timeout?: number}
---@return integer? ran
---@return string? message
---@return string? code
return function(worker, options)
  if getmetatable(worker) ~= Worker.class then
    check.misuse("the first argument must be a worker")
  end
  local given = check.options(options, OPTIONS)
  local ok, result = pcall(drain, worker, given.max_jobs or 10000, given.timeout or 30)
  if ok then
    return result
  end
  local failure = result --[[@as any]]
  if type(failure) ~= "table" or not failure.code then
    error(failure, 0)
  end
  return nil, failure.message, failure.code
end
