local core = require("jobq.core")

local MAX_BYTES = 64 * 1024

--- Returns the stored form of a job's progress.
---@param value any
---@return string? packed
---@return string? message
---@return string? code
return function(value)
  local packed, message, code = core.pack(value, "progress")
  if packed and #packed > MAX_BYTES then
    return nil, "progress is limited to 64 KiB", "too_big"
  end
  return packed, message, code
end
