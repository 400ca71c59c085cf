-- What jobq show says of a job's steps, and of its descendants under --tree.
local exit = require("jobq.cli.exit")
local output = require("jobq.cli.output")

local tree = {}

local MAX_STEPS_SHOWN = 20

--- A child, with what its own record adds if it has one.
---@class jobq.TreeNode
---@field queue string
---@field id string
---@field state string
---@field name? string
---@field error? string
---@field children? {total: integer, done: integer, failed: integer}
---@field tree? jobq.TreeNode[]

---@param steps string[]
---@return string
function tree.steps(steps)
  local first = math.max(#steps - MAX_STEPS_SHOWN, 0) + 1
  return ("%d: %s%s"):format(#steps, first > 1 and "..., " or "", table.concat(steps, ", ", first))
end

---@param parent {queue: string, id: string}
---@return string
function tree.parent(parent)
  return ("%s in queue %s"):format(parent.id, parent.queue)
end

---@param counts {total: integer, done: integer, failed: integer}
---@return string
function tree.counts(counts)
  return ("%d of %d done, %d failed"):format(counts.done, counts.total, counts.failed)
end

---@param client any
---@param nodes jobq.TreeNode[]
local function add_records(client, nodes)
  local by_queue = {}
  for _, node in ipairs(nodes) do
    local of_queue = by_queue[node.queue] or { ids = {} }
    by_queue[node.queue] = of_queue
    table.insert(of_queue, node)
    table.insert(of_queue.ids, node.id)
  end
  for name, of_queue in pairs(by_queue) do
    for i, job in ipairs((exit.unless(client:queue(name):get_many(of_queue.ids)))) do
      local node = of_queue[i]
      if job then
        node.name = job.name
        node.error = job.error
        node.children = job.children
      end
    end
  end
end

--- Passes a job's children to `visit`, a page at a time.
---@param client any
---@param job {queue: string, id: string, children?: table}
---@param visit fun(node: jobq.TreeNode)
local function each_child(client, job, visit)
  local queue = client:queue(job.queue)
  local cursor
  while job.children do
    local nodes, next_cursor, code = queue:children(job.id, { cursor = cursor, limit = 1000 })
    if code == "not_found" then -- It may have ended just now.
      nodes = {}
    else
      nodes = exit.unless(nodes, next_cursor, code)
    end
    add_records(client, nodes)
    for _, node in ipairs(nodes) do
      visit(node)
    end
    cursor = not code and next_cursor
    if not cursor then
      return
    end
  end
end

---@param client any
---@param job {queue: string, id: string, children?: table}
---@return jobq.TreeNode[]
function tree.read(client, job)
  local nodes = {}
  each_child(client, job, function(node)
    nodes[#nodes + 1] = node
    node.tree = node.children and tree.read(client, node)
  end)
  return nodes
end

---@param client any
---@param job {queue: string, id: string, children?: table}
---@param indent? string
function tree.print(client, job, indent)
  indent = indent or "  "
  each_child(client, job, function(node)
    local words = { ("%-9s"):format(node.state), node.queue, node.id, node.name or "-" }
    if node.children then
      words[#words + 1] = "(" .. tree.counts(node.children) .. ")"
    end
    if node.error then
      words[#words + 1] = output.clip(node.error, 120)
    end
    output.line("%s%s", indent, table.concat(words, "  "))
    tree.print(client, node, indent .. "  ")
  end)
end

return tree
