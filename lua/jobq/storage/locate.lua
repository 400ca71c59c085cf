-- Finds the partitions that have an id. A job's group picks its partition, so where there are groups the id does not.
local core = require("jobq.core")
local survey = require("jobq.storage.survey")

local locate = {}

--- Tells whether an id can be on any of a queue's partitions.
---@param partitions jobq.Partitions
---@param deadline? number
---@return boolean? scattered
---@return string? message
---@return string? code
function locate.is_scattered(partitions, deadline)
  local first = partitions.list[1]
  if partitions.list[2] and not partitions.has_groups then
    local request = { slot = first.slot, bytes = core.command({ "HGET", first.keys.meta, "features" }) }
    local features, message, code = partitions.router:call(request, deadline)
    if features == nil then
      return nil, message, code
    end
    partitions.has_groups = features and features:find("groups", 1, true) ~= nil
  end
  return partitions.list[2] ~= nil and partitions.has_groups == true
end

--- The one with the newest copy comes first. If none has the id, it returns the one that the id would pick.
---@param partitions jobq.Partitions
---@param id string
---@param deadline number
---@return jobq.Partition[]? holders
---@return string? message
---@return string? code
function locate.holders(partitions, id, deadline)
  local scattered, message, code = locate.is_scattered(partitions, deadline)
  if scattered == nil then
    return nil, message, code
  elseif not scattered then
    return { partitions:of(id) }
  end
  local holders, times = {}, {}
  local found = survey.ask({ partitions }, { script = "locate", words = { id } }, function(replies)
    for i, partition in ipairs(partitions.list) do
      if replies[i] then
        holders[#holders + 1] = partition
        times[partition] = replies[i]
      end
    end
  end)
  if found.failures[1] then
    return nil, found.failures[1].message, found.failures[1].code
  end
  table.sort(holders, function(a, b)
    return times[a] > times[b]
  end)
  return holders[1] and holders or { partitions:of(id) }
end

return locate
