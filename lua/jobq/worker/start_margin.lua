-- The time that a worker asks for to start a job in, once its details have arrived. Under a rate limit a job counts for
-- that much longer, and so do the jobs that other workers fetch after it. So one delay must not make it long.
local LEAST, MOST = 0.002, 10
local AMPLE = 0.05 -- With less than this to spare, it shrinks slowly, because the next job may need it.

---@class jobq.StartMargin
---@field seconds number
---@field raised_at number
local StartMargin = {}
StartMargin.__index = StartMargin

---@return jobq.StartMargin
function StartMargin.new()
  return setmetatable({ seconds = LEAST, raised_at = -math.huge }, StartMargin)
end

--- A job that is too late doubles the margin, so that the worker cannot miss every one. The jobs that were late already
--- by then do not double it again.
---@param start_by number
---@param now number when the job could start
function StartMargin:note(start_by, now)
  local spare = start_by - now
  if spare >= 0 then
    local is_ample = spare > math.max(0.75 * self.seconds, AMPLE)
    self.seconds = math.max(self.seconds * (is_ample and 0.5 or 0.98), LEAST)
  elseif start_by > self.raised_at then
    self.seconds = math.min(self.seconds * 2, MOST)
    self.raised_at = now
  end
end

return StartMargin
