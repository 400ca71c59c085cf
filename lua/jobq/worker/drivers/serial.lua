-- The driver for one job at a time. Handlers run on the loop's own stack, between its round trips.
local core = require("jobq.core")
local events = require("jobq.worker.events")
local outcome = require("jobq.worker.outcome")

local describe_error = core.protect(outcome.of_error)

--- A driver runs users' code for the loop, and does its waiting.
---@class jobq.Driver
---@field run fun(self: jobq.Driver): boolean runs or starts the jobs in hand; says whether it held the loop up
---@field announce fun(self: jobq.Driver, found: jobq.Event[])
---@field listen fun(self: jobq.Driver, wakeup: jobq.Wakeup) called when a Wakeup has just been armed
---@field wait fun(self: jobq.Driver, deadline: number) until then, or until there may be something to do
---@field backlog integer events that the listeners have yet to hear
---@field close fun(self: jobq.Driver)

---@class jobq.SerialDriver: jobq.Driver
---@field loop jobq.Loop
---@field context jobq.Context
---@field runner jobq.Runner
---@field wakeups jobq.Wakeup[]
local Serial = {}
Serial.__index = Serial

function Serial:run()
  local runner = self.runner
  local claims, courier = self.context.claims, self.context.courier
  if not runner:next_claim() and runner:count_startable() == 0 then
    return false
  end
  claims:set_busy(true)
  local handler, args, job = runner:begin(1)
  while handler do
    runner:finish(1, claims:call(1, describe_error, handler, args, job))
    if courier.due < math.huge then -- Its slots must not wait for the next job, which may be slow.
      self.loop:tend_limiters()
    end
    handler, args, job = runner:begin(1)
  end
  if claims:set_busy(false) then
    self.loop:slow_down()
  end
  return true
end

function Serial:announce(found)
  self.context.claims:set_busy(true)
  for _, event in ipairs(found) do
    events.announce(self.context.worker, event)
  end
  self.context.claims:set_busy(false)
end

function Serial:wait(deadline)
  local waiting, sockets = {}, {}
  for _, wakeup in ipairs(self.wakeups) do
    if wakeup.replies then
      table.insert(waiting, wakeup)
      table.insert(sockets, wakeup.connection.socket)
    end
  end
  if not sockets[1] and deadline <= 0 then
    return
  end
  for _, position in ipairs(core.readable(sockets, deadline)) do
    waiting[position]:read(0)
  end
end

function Serial.listen() end
function Serial.close() end

---@param parts jobq.DriverParts
---@return jobq.Driver
return function(parts)
  return setmetatable({
    loop = parts.loop,
    context = parts.context,
    runner = parts.runner,
    wakeups = parts.wakeups,
    backlog = 0,
  }, Serial)
end
