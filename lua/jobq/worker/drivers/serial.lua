-- The driver for one job at a time. Handlers run on the loop's own stack, between its round trips.
local core = require("jobq.core")
local events = require("jobq.worker.events")
local outcome = require("jobq.worker.outcome")

local describe_error = core.protect(outcome.of_error)

--- A driver runs users' code for the loop, and does its waiting.
---@class jobq.Driver
---@field run fun(self: jobq.Driver): boolean runs or starts the jobs in hand; says whether it held the loop up
---@field announce fun(self: jobq.Driver, found: jobq.Event[])
---@field listen fun(self: jobq.Driver, wakeup: jobq.Wakeup) is told of a Wakeup that has just been armed
---@field wait fun(self: jobq.Driver, deadline: number) until then, or until there may be something to do
---@field is_idle fun(self: jobq.Driver): boolean whether none of users' code is running
---@field close fun(self: jobq.Driver)

---@class jobq.SerialDriver: jobq.Driver
---@field loop jobq.Loop
---@field call jobq.Call
local Serial = {}
Serial.__index = Serial

function Serial:run()
  local loop = self.loop
  if not loop.runner.queue[1] then
    return false
  end
  loop.claims:set_busy(true)
  repeat
  until not loop.runner:run_next(1, self.call)
  if loop.claims:set_busy(false) then
    loop:slow_down()
  end
  return true
end

function Serial:announce(found)
  self.loop.claims:set_busy(true)
  for _, event in ipairs(found) do
    events.announce(self.loop.worker, event)
  end
  self.loop.claims:set_busy(false)
end

function Serial:wait(deadline)
  local waiting, sockets = {}, {}
  for _, wakeup in ipairs(self.loop.wakeups) do
    if wakeup.replies then
      waiting[#waiting + 1], sockets[#sockets + 1] = wakeup, wakeup.connection.socket
    end
  end
  for _, position in ipairs((sockets[1] or deadline > 0) and core.readable(sockets, deadline) or {}) do
    waiting[position]:read(0)
  end
end

function Serial.is_idle()
  return true
end

function Serial.listen() end
function Serial.close() end

---@param loop jobq.Loop
---@return jobq.Driver
return function(loop)
  local claims = loop.claims
  local function call(slot, handler, args, job)
    return claims:call(slot, describe_error, handler, args, job)
  end
  return setmetatable({ loop = loop, call = call }, Serial)
end
