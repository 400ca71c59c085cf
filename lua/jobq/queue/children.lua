-- Looking at a job's children.
local check = require("jobq.util.check")
local inspect = require("jobq.queue.inspect")
local stored = require("jobq.storage.children")

local children = { methods = {} }

---@param self jobq.Queue
---@param id string|integer
---@param options? {cursor?: string, limit?: integer}
function children.methods.children(self, id, options)
  local page = check.options(options, inspect.PAGE)
  local found, message, code = inspect.by_id(self, id, "job", function(partitions, checked)
    return stored.page(partitions, checked, page.cursor, math.floor(page.limit or 100))
  end)
  if not found then
    return nil, message, code
  end
  return found.children, found.cursor
end

--- A few of the children that hold a job up, or have made it fail.
---@param queue jobq.Queue
---@param id string
function children.unfinished(queue, id)
  return stored.unfinished(queue._partitions, id)
end

return children
