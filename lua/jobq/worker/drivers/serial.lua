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
---@field backlog integer events that the listeners have yet to hear
---@field close fun(self: jobq.Driver)

---@class jobq.SerialDriver: jobq.Driver
---@field loop jobq.Loop
local Serial = {}
Serial.__index = Serial

function Serial:run()
  local runner, claims = self.loop.runner, self.loop.claims
  if not (runner.queue[1] or runner.batches:find()) then
    return false
  end
  claims:set_busy(true)
  local handler, args, job = runner:begin(1)
  while handler do
    runner:finish(1, claims:call(1, describe_error, handler, args, job))
    handler, args, job = runner:begin(1)
  end
  if claims:set_busy(false) then
    self.loop:slow_down()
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

function Serial.listen() end
function Serial.close() end

---@param loop jobq.Loop
---@return jobq.Driver
return function(loop)
  return setmetatable({ loop = loop, backlog = 0 }, Serial)
end
