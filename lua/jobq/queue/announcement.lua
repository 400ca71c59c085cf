-- Waits until a partition announces a job. It may return sooner, so the caller reads the job again in any case.
local core = require("jobq.core")
local read_endings = require("jobq.queue.endings")
local runtime = require("jobq.runtime")

local listen = ngx and require("jobq.queue.listener")

local RECHECK = 5 -- in case an announcement was lost, as in a failover
local PAUSE_AFTER_FAILURE = 0.1

---@class jobq.Interest
---@field id string
---@field cursor string where the stream ended when the job was read
---@field heard? string what the last wait for this job has returned

---@param router jobq.Router
---@param partition jobq.Partition
---@param interest jobq.Interest
---@param deadline number
local function listen_alone(router, partition, interest, deadline)
  local cursor = interest.cursor
  while core.now() < deadline do
    local ids
    ids, cursor = read_endings(router, partition, cursor, deadline - core.now())
    if not ids then
      return runtime.current().sleep(math.min(PAUSE_AFTER_FAILURE, deadline - core.now()))
    end
    for _, announced in ipairs(ids) do
      if announced == interest.id then
        return
      end
    end
  end
end

---@param router jobq.Router
---@param partition jobq.Partition
---@param interest jobq.Interest
---@param deadline number
---@return string? heard
return function(router, partition, interest, deadline)
  deadline = math.min(deadline, core.now() + RECHECK)
  if runtime.in_nginx() then
    return listen(router, partition, interest, deadline)
  end
  listen_alone(router, partition, interest, deadline)
end
