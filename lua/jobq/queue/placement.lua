-- The queues of an await's children, as the parent remembers them. A later run has to place its children alike, or one
-- could be enqueued in two places. A group picks the partition, so a digest of the groups is part of it.
local core = require("jobq.core")

local placement = {}

---@param children jobq.Child[]
---@return string packed the digest, then each run of children as its queue's name and its length
function placement.pack(children)
  local runs, groups = { "" }, {} ---@type (string|integer)[], string[]
  for position, child in ipairs(children) do
    if child.queue == runs[#runs - 1] then
      runs[#runs] = runs[#runs] + 1
    else
      runs[#runs + 1] = child.queue
      runs[#runs + 1] = 1
    end
    if child.group then
      groups[#groups + 1] = position .. " " .. child.group
    end
  end
  runs[1] = groups[1] and core.sha1(table.concat(groups, " ")) or ""
  return (assert(core.pack(runs, "the children's queues")))
end

--- Returns the queues of the children from one position to another, by position.
---@param packed string
---@param first integer
---@param last integer
---@return table<integer, string>
function placement.unpack(packed, first, last)
  local runs = core.unpack(packed)
  local queues = {}
  local before = 0
  for i = 2, #runs, 2 do
    for position = math.max(first, before + 1), math.min(last, before + runs[i + 1]) do
      queues[position] = runs[i]
    end
    before = before + runs[i + 1]
  end
  return queues
end

return placement
