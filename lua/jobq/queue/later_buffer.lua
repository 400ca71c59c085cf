-- The buffer behind q:enqueue_later: one for each nginx worker, emptied by a timer.
local TimerTask = require("jobq.runtime.timer_task")
local bulk = require("jobq.storage.bulk")
local runtime = require("jobq.runtime")

local MAX_JOBS, MAX_BYTES = 10000, 32 * 1024 * 1024
local BACKUP_DELAY = 1

---@class jobq.Buffered: jobq.Encoded the buffered jobs of one queue
---@field queue jobq.Queue
---@field bytes integer

local batches = {} ---@type table<jobq.Partitions, jobq.Buffered>
local jobs, bytes = 0, 0 -- buffered or on their way
local overflowing, backup_set = false, false

---@param batch jobq.Buffered
local function deliver(batch)
  local queue, failed = batch.queue, 0
  local ok, statuses, message = pcall(bulk, queue._partitions, batch, "continue")
  jobs = jobs - #batch.ids
  bytes = bytes - batch.bytes
  for i = 1, #batch.ids do
    if not ok or not statuses[i] or statuses[i] == "unknown" then
      failed = failed + 1
    end
  end
  if message or not ok then
    local why = message or tostring(statuses)
    queue._log("error", "enqueue_later failed for %d of %d jobs of queue %s: %s", failed, #batch.ids, queue.name, why)
  end
end

local timer_task = TimerTask.new(function()
  local threads, taken = {}, batches
  batches = {}
  for _, batch in pairs(taken) do
    threads[#threads + 1] = runtime.current().spawn(deliver, batch)
  end
  for _, thread in ipairs(threads) do
    runtime.current().wait(thread)
  end
  overflowing = false
  return next(batches) ~= nil
end)

local set_backup

--- A second timer, in case nginx never ran the task's own. On a reload nginx fires this one early.
local function run_backup()
  backup_set = false
  if next(batches) then
    TimerTask.run(nil, timer_task)
    set_backup()
  end
end

function set_backup()
  if not backup_set and not ngx.worker.exiting() and ngx.timer.at(BACKUP_DELAY, run_backup) then
    backup_set = true
  end
end

---@param queue jobq.Queue
---@param id string
---@param encoded_job string
---@return string? id
---@return string? message
---@return string? code
return function(queue, id, encoded_job)
  local problem
  if ngx.get_phase() == "exit_worker" then
    problem = "nginx's exit_worker phase can send nothing"
  elseif jobs >= MAX_JOBS or bytes + #encoded_job > MAX_BYTES then
    problem = "the buffer of enqueue_later is full"
  end
  if problem then
    if not overflowing then
      queue._log("error", "jobs of queue %s are being dropped: %s", queue.name, problem)
    end
    overflowing = true
    return nil, problem, "unavailable"
  end
  local batch = batches[queue._partitions] or { queue = queue, ids = {}, encoded_jobs = {}, bytes = 0 }
  batches[queue._partitions] = batch
  table.insert(batch.ids, id)
  table.insert(batch.encoded_jobs, encoded_job)
  batch.bytes = batch.bytes + #encoded_job
  jobs = jobs + 1
  bytes = bytes + #encoded_job
  timer_task:start()
  set_backup()
  return id
end
