local core = require("jobq.core")

--- Polls until `probe` gives a true value, and returns that.
return function(probe, seconds)
  local deadline = core.now() + (seconds or 30)
  while true do
    local value, why = probe()
    if value then
      return value
    elseif core.now() > deadline then
      error("did not happen in time" .. (why and ": " .. tostring(why) or ""), 2)
    end
    core.sleep(0.01)
  end
end
