-- What the methods that take one id have in common.
local core = require("jobq.core")
local log = require("jobq.util.log")

local by_id = {}

---@param queue jobq.Queue
---@param what string
---@param id string
---@return nil
---@return string message
---@return "not_found"
function by_id.not_found(queue, what, id)
  return nil, ("queue '%s' has no %s '%s'"):format(queue.name, what, log.printable(id)), "not_found"
end

--- Checks an id as the caller gave it, and passes it to `act`, which returns false if it finds nothing.
---@param queue jobq.Queue
---@param given any
---@param what string what would be missing
---@param act fun(partitions: jobq.Partitions, id: string): any, string?, string?
---@return any result
---@return string? message
---@return string? code
function by_id.run(queue, given, what, act)
  local id, message, code = core.check_id(given)
  if not id then
    return nil, message, code
  end
  local result
  result, message, code = act(queue._partitions, id)
  if code then
    return nil, message, code
  elseif not result then
    return by_id.not_found(queue, what, id)
  end
  return result
end

return by_id
