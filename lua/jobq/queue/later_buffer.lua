-- The buffer behind q:enqueue_later: one for each nginx worker, emptied by a timer. A job stays in it for as long
-- as Redis cannot take it.
local TimerTask = require("jobq.runtime.timer_task")
local bulk = require("jobq.storage.bulk")
local native = require("jobq.runtime.native")
local runtime = require("jobq.runtime")

local MAX_JOBS, MAX_BYTES = 10000, 32 * 1024 * 1024
local BACKUP_DELAY = 1
local RETRY_PAUSE = 0.25
local MAY_PASS = { unavailable = true, unknown = true, full = true, auth = true }
local DROPPED = "enqueue_later has dropped job %s of queue %s: %s"

---@class jobq.Buffered: jobq.Encoded the buffered jobs of one queue
---@field queue jobq.Queue
---@field bytes integer

local batches = {} ---@type table<jobq.Partitions, jobq.Buffered>
local jobs, bytes = 0, 0 -- buffered or on their way
local backup_set = false
local is_held_up = setmetatable({}, { __mode = "k" }) ---@type table<jobq.Partitions, true?>

---@param queue jobq.Queue
---@param id string
---@param encoded_job string
local function add(queue, id, encoded_job)
  local batch = batches[queue._partitions] or { queue = queue, ids = {}, encoded_jobs = {}, bytes = 0, unanswered = {} }
  batches[queue._partitions] = batch
  table.insert(batch.ids, id)
  table.insert(batch.encoded_jobs, encoded_job)
  batch.bytes = batch.bytes + #encoded_job
  jobs = jobs + 1
  bytes = bytes + #encoded_job
end

--- Puts some of a batch's jobs back, ahead of those that have come since.
---@param batch jobq.Buffered
---@param positions integer[]
local function put_back(batch, positions)
  local newer = batches[batch.queue._partitions] or { ids = {}, encoded_jobs = {}, bytes = 0 }
  batches[batch.queue._partitions] = nil
  jobs = jobs - #newer.ids
  bytes = bytes - newer.bytes
  for _, position in ipairs(positions) do
    add(batch.queue, batch.ids[position], batch.encoded_jobs[position])
  end
  for position, id in ipairs(newer.ids) do
    add(batch.queue, id, newer.encoded_jobs[position])
  end
  batches[batch.queue._partitions].unanswered = batch.unanswered
end

--- Sends a batch. An nginx worker that is exiting tries once more, and then drops what is left.
---@param batch jobq.Buffered
local function deliver(batch)
  local queue, unsent, is_last_try = batch.queue, {}, ngx.worker.exiting()
  local ok, statuses, message, code, refusals = pcall(bulk, queue._partitions, batch, "continue")
  if not ok then
    statuses, message, refusals = {}, tostring(statuses), {}
  end
  jobs = jobs - #batch.ids
  bytes = bytes - batch.bytes
  for position, id in ipairs(batch.ids) do
    if not statuses[position] or statuses[position] == "unknown" then
      if refusals[position] or is_last_try or not MAY_PASS[code] then
        queue._log("error", DROPPED, id, queue.name, (refusals[position] or { message = message }).message)
      else
        table.insert(unsent, position)
      end
    end
  end
  if code == "unconfirmed" then
    queue._log("error", "enqueue_later has jobs of queue %s %s", queue.name, message)
  elseif unsent[1] and not is_held_up[queue._partitions] then
    queue._log("error", "enqueue_later keeps the jobs of queue %s until Redis takes them: %s", queue.name, message)
  end
  is_held_up[queue._partitions] = unsent[1] and true
  if unsent[1] then
    put_back(batch, unsent)
    runtime.current().sleep(RETRY_PAUSE)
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
  if not backup_set and not ngx.worker.exiting() and native.timer_at(BACKUP_DELAY, run_backup) then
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
    queue._log("error", DROPPED, id, queue.name, problem)
    return nil, problem, "unavailable"
  end
  add(queue, id, encoded_job)
  timer_task:start()
  set_backup()
  return id
end
