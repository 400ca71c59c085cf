-- A job's children for display: with their errors, and only those in one state.
local list_children = require("jobq.queue.list_children")

local children = { page = list_children.page }

local CHUNK, REACH = 250, 2000

---@class jobq.ShownChild: jobq.ChildRecord
---@field has_record? boolean
---@field error? string

--- Adds what the children's own records have.
---@param client any
---@param records jobq.ShownChild[]
---@return jobq.ShownChild[]? records
---@return string? message
---@return string? code
function children.describe(client, records)
  local ids, of_queue = {}, {}
  for _, child in ipairs(records) do
    ids[child.queue] = ids[child.queue] or {}
    of_queue[child.queue] = of_queue[child.queue] or {}
    table.insert(ids[child.queue], child.id)
    table.insert(of_queue[child.queue], child)
  end
  for name, listed in pairs(of_queue) do
    local found, message, code = client:queue(name):get_many(ids[name])
    if not found then
      return nil, message, code
    end
    for i, child in ipairs(listed) do
      local job = found[i] or {}
      child.has_record = job.id ~= nil
      child.name = job.name or child.name
      child.error = job.error
    end
  end
  return records
end

--- One page of the children in a state. It looks at some thousands, so it can be short, or empty.
---@param queue any
---@param id string
---@param state string
---@param page {cursor?: string, limit: integer}
---@return jobq.ChildRecord[]? records
---@return string? cursor_or_message
---@return string? code
function children.in_state(queue, id, state, page)
  local found, cursor = {}, page.cursor
  for _ = 1, REACH / CHUNK do
    local chunk, following, code = children.page(queue, id, { cursor = cursor, limit = CHUNK })
    for i, child in ipairs(chunk or {}) do
      if child.state == state and #found == page.limit then -- The next page starts with this one.
        return found, i == 1 and cursor or select(2, children.page(queue, id, { cursor = cursor, limit = i - 1 }))
      end
      found[#found + 1] = child.state == state and child or nil
    end
    if not (chunk and following) then
      return chunk and found, following, code
    end
    cursor = following
  end
  return found, cursor
end

return children
