-- What docs/workflows.md says becomes of a tree of jobs, once the workers have run all that they can.
-- Each job takes one step. One that has children then awaits them, and returns its path and their results.
local Model = {}
Model.__index = Model

local LIVE = { waiting = true, blocked = true }

local function grow(model, random, path, depth)
  local node = { path = path, queue = depth == 0 and "q" or random:one_of({ "q", "q", "other" }), steps = 0 }
  node.broken, node.partial = random:pick(7) == 1, random:pick(4) == 1
  node.group = random:pick(3) == 1 and "g" .. random:pick(2) or nil
  model.nodes[#model.nodes + 1], model.by_path[path] = node, node
  if depth == 0 or depth < 3 and random:pick(2) == 1 then
    node.children = {}
    for i = 1, random:pick(4) do
      node.children[i] = grow(model, random, path .. i, depth + 1)
    end
  end
  return node
end

function Model.new(random)
  local model = setmetatable({ nodes = {}, by_path = {} }, Model)
  model.root = grow(model, random, "r", 0)
  model.root.state = "waiting"
  return model
end

--- A child that was cancelled comes back as a new job, which remembers nothing.
local function forget(node)
  node.state, node.stepped, node.results = nil, nil, nil
  for _, child in ipairs(node.children or {}) do
    forget(child)
  end
end

local function run(node)
  node.steps, node.stepped = node.steps + (node.stepped and 0 or 1), true
  if not node.children or node.results then
    node.state, node.result = node.broken and "dead" or "done", node.path .. "(" .. (node.results or "") .. ")"
    return
  end
  node.state = "blocked"
  for _, child in ipairs(node.children) do
    if child.state == "cancelled" then
      forget(child)
    end
    child.state = child.state == "done" and "done" or "waiting"
  end
end

local function hear(node)
  local results, failed = {}, false
  for i, child in ipairs(node.children) do
    if LIVE[child.state] then
      return
    end
    results[i], failed = child.state == "done" and child.result or "!", failed or child.state ~= "done"
  end
  if failed and not node.partial then
    node.state = "dead"
  else
    node.state, node.results = "waiting", table.concat(results)
  end
end

--- Runs jobs until none is left that may start.
function Model:settle(node)
  node = node or self.root
  repeat
    local before = node.state
    if node.state == "waiting" and node.queue ~= self.paused then
      run(node)
    elseif node.state == "blocked" then
      for _, child in ipairs(node.children) do
        self:settle(child)
      end
      hear(node)
    end
  until node.state == before
end

--- Returns whether the job was live.
function Model:cancel(node)
  local was_live = LIVE[node.state] or false
  for _, child in ipairs(was_live and node.children or {}) do
    self:cancel(child)
  end
  node.state = was_live and "cancelled" or node.state
  return was_live
end

function Model:retry()
  local was_dead = self.root.state == "dead"
  self.root.state = was_dead and "waiting" or self.root.state
  return was_dead
end

--- The number of jobs in a state, in both queues.
function Model:count(state)
  local count = 0
  for _, node in ipairs(self.nodes) do
    count = count + (node.state == state and 1 or 0)
  end
  return count
end

return Model
