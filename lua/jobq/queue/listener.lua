-- q:wait and q:watch inside nginx: one timer reads a partition's announcements on one connection, and wakes the
-- requests.
local TimerTask = require("jobq.runtime.timer_task")
local core = require("jobq.core")
local read_endings = require("jobq.queue.endings")
local Semaphore = require("ngx.semaphore")

local READS_PER_TIMER = 100
local CHECK_EVERY = 0.5 -- how often a waiter makes sure that the timer is running
local PRUNE_EVERY = 0.5 -- without this an aborted request would keep the timer, and an exiting worker, alive
local PAUSE_AFTER_FAILURE = 0.25

---@class jobq.Listener
---@field waiters table<string, table<table, number>> by job id, each waiter's semaphore and deadline
---@field cursor string what has been read
---@field began string the cursor that it started from
---@field began_at number
---@field announced table<string, string> the ids announced during this timer, each with the cursor just after it
---@field announced_before table<string, string> the same for the timer before
---@field timer_task jobq.TimerTask

---@param a string
---@param b string
---@return boolean
local function is_before(a, b)
  local a_time, a_count = a:match("^(%d+)%-(%d+)$")
  local b_time, b_count = b:match("^(%d+)%-(%d+)$")
  return tonumber(a_time) < tonumber(b_time) or a_time == b_time and tonumber(a_count) < tonumber(b_count)
end

--- Forgets waiters whose requests were aborted.
---@param listener jobq.Listener
---@return boolean any left
local function prune(listener)
  local now = core.now()
  for id, semaphores in pairs(listener.waiters) do
    for semaphore, deadline in pairs(semaphores) do
      if deadline <= now then
        semaphores[semaphore] = nil
      end
    end
    if next(semaphores) == nil then
      listener.waiters[id] = nil
    end
  end
  return next(listener.waiters) ~= nil
end

---@param listener jobq.Listener
---@param router jobq.Router
---@param partition jobq.Partition
---@return boolean more
local function listen(listener, router, partition)
  local pruned_at = core.now()
  for _ = 1, READS_PER_TIMER do
    local ids
    ids, listener.cursor = read_endings(router, partition, listener.cursor, math.huge)
    for _, id in ipairs(ids or {}) do
      listener.announced[id] = listener.cursor
      for semaphore in pairs(listener.waiters[id] or {}) do
        semaphore:post(1)
      end
    end
    if not ids then
      ngx.sleep(PAUSE_AFTER_FAILURE)
    end
    if core.now() - pruned_at > PRUNE_EVERY then
      pruned_at = core.now()
      prune(listener)
    end
    if next(listener.waiters) == nil then
      break
    end
  end
  listener.announced_before = listener.announced
  listener.announced = {}
  return prune(listener)
end

--- Returns when the job has been announced, or at `deadline`.
---@param router jobq.Router
---@param partition jobq.Partition|{listener?: jobq.Listener}
---@param interest jobq.Interest
---@param deadline number
---@return string? heard
return function(router, partition, interest, deadline)
  local id, cursor = interest.id, interest.cursor
  local listener = partition.listener
  if not listener then
    local timer_task = TimerTask.new(function()
      return listen(partition.listener, router, partition)
    end)
    listener = {
      waiters = {},
      cursor = cursor,
      began = cursor,
      began_at = 0,
      announced = {},
      announced_before = {},
      timer_task = timer_task,
    }
    partition.listener = listener
  end
  if not listener.timer_task.running and (not next(listener.waiters) or is_before(cursor, listener.cursor)) then
    listener.cursor = cursor
    listener.began = cursor
    listener.announced = {}
    listener.announced_before = {}
    listener.began_at = core.now()
  end
  -- The announcement may have come while the caller was reading the job, or before the listener began.
  local announced = listener.announced[id] or listener.announced_before[id]
  if announced and announced ~= interest.heard and is_before(cursor, announced) then
    return announced
  elseif is_before(cursor, listener.began) and core.now() - listener.began_at < router.config.timeout then
    deadline = math.min(deadline, core.now() + PAUSE_AFTER_FAILURE)
  end

  local semaphore = Semaphore.new()
  local semaphores = listener.waiters[id] or {}
  listener.waiters[id] = semaphores
  semaphores[semaphore] = deadline
  repeat
    listener.timer_task:start()
    local left = deadline - core.now()
  until left <= 0 or semaphore:wait(math.max(math.min(left, CHECK_EVERY), 0.001)) or not listener.timer_task.running
  semaphores[semaphore] = nil
  if next(semaphores) == nil and listener.waiters[id] == semaphores then
    listener.waiters[id] = nil
  end
  return interest.heard
end
