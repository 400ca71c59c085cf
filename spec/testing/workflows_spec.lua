-- testing.call and testing.drain, on handlers with steps and children.
local Lab = require("spec.support.lab")
local jobq = require("jobq")
local testing = require("jobq.testing")
local workflows = require("spec.support.workflows")

local function handle(worker)
  worker:handle("report", function(args, job)
    local count = job:step("count", function()
      return args.pages
    end)
    job:sleep("rest", 3600)
    return { job:await("render", workflows.children("render", count, { attempts = 1 }), { partial = args.partial }) }
  end)
  worker:handle("render", function(args, job)
    return args.n ~= 3 and job:await("ink", { { "ink", args } })[1], "no page " .. args.n
  end)
  return worker:handle_batch("ink", function(jobs)
    for _, job in ipairs(jobs) do
      job:resolve(job.args.n .. (job.meta and job.meta.unit or ""))
    end
  end)
end

describe("testing.call", function()
  local worker = handle(testing.client():worker({ queues = { "q" } }))

  it("runs steps, skips sleeps, and runs children through the worker's handlers", function()
    local report = testing.call(worker, "report", { pages = 2 }, { meta = { unit = "p" }, report = true })
    assert.same({ { { "1p", "2p" } }, { "count", "rest", "render" } }, { report.result, report.steps })
  end)

  it("fails as a worker would when a child does", function()
    local code, message = Lab.code(testing.call(worker, "report", { pages = 4 }))
    assert.equal("fatal", code)
    assert.matches(
      "await 'render': 1 of 4 children failed; the first, child:%x+:3 of queue q, is dead: no page 3",
      message
    )
    local partial = testing.call(worker, "report", { pages = 3, partial = true })
    assert.same({ { "1", "2", jobq.null }, { [3] = "no page 3" } }, partial)
  end)

  it("can start from stored steps, and in a worker that is stopping", function()
    assert.same({ { "1" } }, testing.call(worker, "report", { pages = 9 }, { steps = { count = 1 } }))
    assert.equal("handed_back", Lab.code(testing.call(worker, "report", { pages = 1 }, { stopping = true })))
  end)

  it("keeps the rules for keys, children and generations", function()
    worker:handle("twice", function(_, job)
      job:sleep("k", 1)
      pcall(job.sleep, job, "k", 1)
    end)
    worker:handle("endless", function(args, job)
      job:await("k", { { "endless", {}, args } })
    end)
    assert.matches("sleep 'k': the key was used before", select(2, testing.call(worker, "twice")))
    assert.matches("child 1: option 'id' is invalid", select(2, testing.call(worker, "endless", { id = 1 })))
    assert.matches("limit of 32 generations$", select(2, testing.call(worker, "endless")))
  end)
end)

describe("testing.drain", function()
  local lab = Lab.each(before_each, after_each)

  it("takes a tree through its sleeps to its end", function()
    assert(lab.q:enqueue("report", { pages = 2 }, { id = "p", keep = 60 }))
    assert.equal(9, testing.drain(handle(lab.client:worker({ queues = { "q" } }))))
    assert.same({ { "1", "2" } }, lab.q:get("p").result)
  end)
end)
