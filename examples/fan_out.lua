-- Renders pages as children on another queue, and merges them.
local jobq = require("jobq")

local server = require("jobq.testing").server()
local client = jobq.new({ url = server.url })
local reports = client:queue("reports", { keep = 60 })

local worker = client:worker({ queues = { "reports" } })
worker:handle("report", function(args, job)
  local children = {}
  for page = 1, args.pages do
    children[page] = { "render", { page = page }, { queue = "gpu" } }
  end
  return table.concat(job:await("render", children), " ")
end)

local gpu = client:worker({ queues = { "gpu" } })
gpu:handle("render", function(args)
  return "<" .. args.page .. ">"
end)

local id = assert(reports:enqueue("report", { pages = 3 }))
worker:run({ burst = true })
local job = assert(reports:get(id))
print(("%s, with %d of %d done"):format(job.state, job.children.done, job.children.total)) --> blocked, with 0 of 3 done

gpu:run({ burst = true })
worker:run({ burst = true })
print(assert(reports:get(id)).result) --> <1> <2> <3>
server:stop()
