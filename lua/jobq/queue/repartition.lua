-- Changes the number of an empty queue's partitions. The first partition is rewritten first and is the authority.
-- If the change is cut short before that, clients reopen the old partitions once the freeze is over. If it is cut short
-- afterwards, they finish it.
local schema = require("jobq.storage.schema")

local repartition = {}

local NOT_EMPTY = "queue '%s' must be empty, of dead jobs too, to change its partitions"
local BOUND_TO_GROUPS = "queue '%s' cannot change its partitions while a group has an override, a pause or a schedule"

--- Makes each partition refuse enqueues from the moment that it is found empty.
---@param partitions jobq.Partitions
---@return jobq.Stored? stored what the first partition holds then
---@return string? message
---@return string? code
function repartition.close(partitions)
  local router = partitions.router
  local freeze = { math.ceil(router.config.timeout * 3000) }
  for _, partition in ipairs(partitions.list) do
    local replies, message, code =
      schema.send_to_address(router, partition, partition:request("close_partition", freeze))
    local reply = replies and replies[1]
    if not reply then
      return nil, message, code
    elseif reply ~= 1 then
      return nil, (reply == 2 and BOUND_TO_GROUPS or NOT_EMPTY):format(partitions.name), "conflict"
    end
  end
  return schema.read(partitions)
end

--- Writes the new partitions, and removes the old ones that are not among them.
---@param partitions jobq.Partitions
---@param count integer
---@param stored {settings: string, features: string}
---@return true? ok
---@return string? message
---@return string? code
function repartition.reopen(partitions, count, stored)
  local old = partitions.list
  partitions:assume(count)
  local requests, is_current = {}, {}
  for i, partition in ipairs(partitions.list) do
    requests[i] = schema.copy_request(partition, stored)
    is_current[partition.keys.meta] = true
  end
  for _, partition in ipairs(old) do
    if not is_current[partition.keys.meta] then
      requests[#requests + 1] = partition:request("retire_partition")
    end
  end
  local deadline = partitions.router:deadline()
  for _, request in ipairs(requests) do
    local ok, message, code = partitions.router:call(request, deadline)
    if not ok then
      return nil, message, code
    end
  end
  return true
end

return repartition
