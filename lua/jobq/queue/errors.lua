-- A queue's dead jobs, grouped by their name and error.
local errors = {}

local PAGE = 200

---@class jobq.ErrorGroup
---@field name string
---@field error string
---@field count integer
---@field id string of the job that died last
---@field last_at number

--- Largest first. It reads every dead job, a page at a time, and `max_dead` bounds those.
---@param queue any a jobq.Queue
---@return jobq.ErrorGroup[]? groups
---@return string? message
---@return string? code
function errors.groups(queue)
  local groups, by_key, seen, cursor = {}, {}, {}, nil
  repeat
    local jobs, following, code = queue:list("dead", { cursor = cursor, limit = PAGE })
    if not jobs then
      return nil, following, code
    end
    for _, job in ipairs(jobs) do
      local name, message, at = job.name or "", job.error or "", job.ended_at or 0
      local key = #name .. ":" .. name .. message
      local group = by_key[key] or { name = name, error = message, count = 0, id = job.id, last_at = at }
      if not by_key[key] then
        by_key[key], groups[#groups + 1] = group, group
      elseif at > group.last_at then
        group.id, group.last_at = job.id, at
      end
      -- A job that dies meanwhile shifts the pages, so one job can be listed twice.
      group.count, seen[job.id] = group.count + (seen[job.id] and 0 or 1), true
    end
    cursor = following
  until not cursor
  table.sort(groups, function(a, b)
    if a.count ~= b.count then
      return a.count > b.count
    end
    return a.last_at > b.last_at or a.last_at == b.last_at and a.id < b.id
  end)
  return groups
end

return errors
