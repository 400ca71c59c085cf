local Lab = require("spec.support.lab")
local Model = require("spec.queue.model_trees")
local Random = require("spec.support.random")
local jobq = require("jobq")
local workflows = require("spec.support.workflows")

describe("random trees of jobs", function()
  local lab = Lab.each(before_each, after_each)

  local function job_of(node)
    local options = { queue = node.queue, group = node.group }
    return { node.children and "parent" or "leaf", { path = node.path }, options }
  end

  --- The handler of every job. It counts the calls of each one's step in `steps`.
  local function handler_of(model, steps)
    return function(args, job)
      local node, results = model.by_path[args.path], {}
      job:step("first", function()
        steps[node.path] = (steps[node.path] or 0) + 1
      end)
      local children = {}
      for i, child in ipairs(node.children or {}) do
        children[i] = job_of(child)
      end
      local found, errors = job:await("children", children, { partial = node.partial })
      for i = 1, #children do
        results[i] = errors and errors[i] and "!" or found[i]
      end
      return node.broken and jobq.fatal("broken") or node.path .. "(" .. table.concat(results) .. ")"
    end
  end

  --- Compares the states of a job's descendants, and notes their ids.
  local function compare_children(node)
    if node.state == "blocked" or node.state == "dead" and node.children then
      local found = assert(lab.client:queue(node.queue):children(node.id))
      assert.equal(#node.children, #found, node.path)
      for i, child in ipairs(node.children) do
        assert.same({ child.queue, child.state }, { found[i].queue, found[i].state }, child.path)
        child.id = found[i].id
        compare_children(child)
      end
    end
  end

  local function compare(model, steps)
    local root, own, other = model.root, assert(lab.q:stats()), assert(lab.client:queue("other"):stats())
    local record = assert(lab.q:get(root.id))
    assert.same({ root.state, root.state == "done" and root.result or nil }, { record.state, record.result })
    compare_children(root)
    for _, state in ipairs({ "waiting", "blocked", "running", "delayed" }) do
      assert.equal(model:count(state), own[state] + other[state], state)
    end
    for _, node in ipairs(model.nodes) do
      assert.equal(node.steps, steps[node.path] or 0, node.path)
    end
  end

  local function operate(random, model)
    local roll, node = random:pick(10), random:one_of(model.nodes)
    if roll <= 3 then
      model.paused = not model.paused and "other" or nil
    elseif roll <= 6 and node.id and node.state and node.state ~= "done" then
      assert.equal(model:cancel(node), lab.client:queue(node.queue):cancel(node.id) or false, node.path)
    else
      for _, each in ipairs(model.nodes) do
        each.broken = each.broken and random:pick(2) == 1
      end
      assert.equal(model:retry(), lab.q:retry(model.root.id) or false)
    end
  end

  for seed = 1, 6 do
    local concurrency, partitions = seed % 2 == 0 and 8 or 1, seed % 3 + 1

    it(("agree with the model, %d at once, on %d partitions"):format(concurrency, partitions), function()
      local random, other, endings = Random.new(seed), lab.client:queue("other"), {}
      assert(lab.q:configure({ partitions = partitions, concurrency = seed == 6 and 1 }))
      assert(other:configure({ partitions = partitions, group_concurrency = 1 }))
      for tree = 1, 12 do
        local model, steps = Model.new(random), {}
        local handlers = { ["*"] = handler_of(model, steps) }
        model.root.id = assert(lab.q:enqueue("parent", { path = "r" }, { id = "tree" .. tree, keep = 600 }))
        model.paused = random:pick(2) == 1 and "other" or nil
        repeat
          assert(other[model.paused and "pause" or "resume"](other))
          workflows.burst(lab, handlers, { queues = { "q", "other" }, concurrency = concurrency })
          model:settle()
          compare(model, steps)
          endings[model.root.state] = true
          local is_over = model.root.state == "done" or model.root.state == "cancelled"
          if not is_over then
            operate(random, model)
          end
        until is_over
        assert(lab.q:purge("dead") and other:purge("dead"))
      end
      assert.is_true(endings.done and endings.dead and endings.blocked)
      assert.same({}, workflows.keys(lab))
    end)
  end
end)
