-- A batch handler that writes many jobs' rows with one statement.
local jobq = require("jobq")

local server = require("jobq.testing").server()
local client = jobq.new({ url = server.url, log = function() end })
local views = client:queue("views")
for n = 1, 250 do
  assert(views:enqueue("view", { page = n ~= 7 and "/page/" .. n or nil, n = n }))
end

-- This stands in for a database's INSERT of many rows.
local stored = 0
local function insert(rows)
  stored = stored + #rows
end

local worker = client:worker({ queues = { "views" } })
worker:handle_batch("view", function(jobs)
  local rows = {}
  for _, job in ipairs(jobs) do
    if job.args.page then
      rows[#rows + 1] = { job.args.page, job.enqueued_at }
    else
      job:resolve(jobq.fatal("the view has no page")) -- The others take the outcome of the whole call.
    end
  end
  insert(rows)
end, { size = 100, wait = 0.5 })
worker:run({ burst = true })

print(stored .. " rows, " .. views:stats().dead .. " dead") --> 249 rows, 1 dead
server:stop()
