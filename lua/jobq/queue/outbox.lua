-- The buffer behind q:enqueue_later: one for each nginx worker, emptied by a timer.
local TimerTask = require("jobq.runtime.timer_task")
local bulk = require("jobq.storage.bulk")
local runtime = require("jobq.runtime")

local MAX_JOBS, MAX_BYTES = 10000, 32 * 1024 * 1024
local SECOND_TRY = 1

---@class jobq.Parcel: jobq.Encoded the buffered jobs of one queue
---@field queue jobq.Queue
---@field bytes integer

local parcels = {} ---@type table<jobq.Partitions, jobq.Parcel>
local jobs, bytes = 0, 0 -- buffered or on their way
local overflowing, reminding = false, false

---@param parcel jobq.Parcel
local function deliver(parcel)
  local queue, failed = parcel.queue, 0
  local ok, statuses, message = pcall(bulk, queue._partitions, parcel, true)
  jobs, bytes = jobs - #parcel.ids, bytes - parcel.bytes
  for i = 1, #parcel.ids do
    failed = failed + ((not ok or not statuses[i] or statuses[i] == "unknown") and 1 or 0)
  end
  if message or not ok then
    local why = message or tostring(statuses)
    queue._log("error", "enqueue_later failed for %d of %d jobs of queue %s: %s", failed, #parcel.ids, queue.name, why)
  end
end

local timer_task = TimerTask.new(function()
  local threads, taken = {}, parcels
  parcels = {}
  for _, parcel in pairs(taken) do
    threads[#threads + 1] = runtime.current().spawn(deliver, parcel)
  end
  for _, thread in ipairs(threads) do
    runtime.current().wait(thread)
  end
  overflowing = false
  return next(parcels) ~= nil
end)

local remind

--- In case the timer_task's own timer never ran. On a reload nginx fires this one early.
local function reminder()
  reminding = false
  if next(parcels) then
    TimerTask.run(nil, timer_task)
    remind()
  end
end

function remind()
  reminding = reminding or not ngx.worker.exiting() and ngx.timer.at(SECOND_TRY, reminder) and true or false
end

---@param queue jobq.Queue
---@param id string
---@param wire string
---@return string? id
---@return string? message
---@return string? code
return function(queue, id, wire)
  local problem = ngx.get_phase() == "exit_worker" and "nginx's exit_worker phase can send nothing"
    or (jobs >= MAX_JOBS or bytes + #wire > MAX_BYTES) and "the buffer of enqueue_later is full"
  if problem then
    if not overflowing then
      queue._log("error", "jobs of queue %s are being dropped: %s", queue.name, problem)
    end
    overflowing = true
    return nil, problem, "unavailable"
  end
  local parcel = parcels[queue._partitions] or { queue = queue, ids = {}, wires = {}, bytes = 0 }
  parcels[queue._partitions] = parcel
  table.insert(parcel.ids, id)
  table.insert(parcel.wires, wire)
  parcel.bytes, jobs, bytes = parcel.bytes + #wire, jobs + 1, bytes + #wire
  timer_task:start()
  remind()
  return id
end
