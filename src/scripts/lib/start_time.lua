local clock = require("lib.clock")

--- Returns when a job that is being enqueued may start, or nil if it may now.
---@param header jobq.script.Header
---@param since number when the first of the debounced requests came
---@return number?
return function(header, since)
  if header.debounce then
    return math.min(clock.now + header.debounce * 1000, since + (header.debounce_max or math.huge) * 1000)
  end
  local run_at = header.at and header.at * 1000 or clock.now + header.delay * 1000
  return run_at > clock.now and run_at + (clock.unique() - clock.now - 1) or nil
end
