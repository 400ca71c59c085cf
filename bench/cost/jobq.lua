-- jobq on its defaults. See bench/cost.lua for the usage.
local jobq = require("jobq")

local role, url, has_tags = arg[1], arg[2], os.getenv("TAGS")
local client = jobq.new({ url = url, timeout = 20 })

local function print_line()
  io.write("\n")
  io.flush()
end

if role == "producer" then
  local q = client:queue("bench")
  local count = 0
  for _ in io.lines() do
    count = count + 1
    local options = has_tags and { tags = { "user:" .. count, "plan:free" } } or nil
    assert(q:enqueue("job", { user = count, kind = "pdf", pages = 7 }, options))
    print_line()
  end
else
  local worker = client:worker({ queues = { "bench" } })
  worker:handle("job", function() end)
  worker:on("done", print_line)
  assert(worker:run())
end
