-- Runs a worker until its queues have no live job, without waiting for delays and backoffs.
local Worker = require("jobq.worker")
local check = require("jobq.util.check")
local core = require("jobq.core")
local measure = require("jobq.queue.stats").measure
local runtime = require("jobq.runtime")
local skip_time = require("jobq.queue.control").skip_time

local OPTIONS = { max_jobs = check.whole(1), timeout = check.seconds(0, math.huge) }
local LIVE = { "waiting", "delayed", "blocked", "running" }
local PAUSE = 0.01 -- while jobs wait for a rate limit, or for another worker

--- Makes the delayed jobs due, and describes the live ones.
---@param worker jobq.Worker
---@return string? live "" if there are none
---@return string? message
---@return string? code
local function advance(worker)
  local live = {}
  for _, queue in ipairs(worker._queues) do
    local name = queue.partitions.name
    local stats, message, code = measure({ _partitions = queue.partitions })
    if not stats then
      return nil, tostring(message), code
    elseif stats.paused and stats.waiting + stats.delayed > 0 then
      return nil, ("queue '%s' has jobs, and is paused"):format(name), "conflict"
    end
    for _, state in ipairs(LIVE) do
      if stats[state] > 0 then
        table.insert(live, ("%d %s in '%s'"):format(stats[state], state, name))
      end
    end
    if stats.delayed > 0 then
      message, code = select(2, skip_time(queue.partitions))
    end
    if code then
      return nil, tostring(message), code
    end
  end
  return table.concat(live, ", ")
end

---@param worker jobq.Worker|{run: function}
---@param options? {max_jobs?: integer, timeout?: number}
---@return integer? ran
---@return string? message
---@return string? code
return function(worker, options)
  if getmetatable(worker) ~= Worker.class then
    check.misuse("the first argument must be a worker")
  end
  local given = check.options(options, OPTIONS)
  local most = given.max_jobs or 10000
  local timeout = given.timeout or 30
  local total = 0
  local deadline = core.now() + timeout
  while true do
    local ran, message, code = worker:run({ burst = true, max_jobs = most - total })
    local live
    if ran then
      total = total + ran
      live, message, code = advance(worker)
    end
    if not live then
      return nil, message, code
    elseif live == "" then
      return total
    elseif total >= most then
      return nil, ("jobs are left after max_jobs, %d runs: %s"):format(total, live), "too_big"
    elseif core.now() > deadline then
      return nil, ("jobs are left after %g s and %d runs: %s"):format(timeout, total, live), "timeout"
    elseif ran == 0 then
      runtime.current().sleep(PAUSE)
    end
  end
end
