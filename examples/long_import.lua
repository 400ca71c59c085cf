-- A long import that a deploy interrupts. The next worker goes on after the last page that was stored.
local jobq = require("jobq")

local server = require("jobq.testing").server()
local client = jobq.new({ url = server.url })

local function new_worker(release)
  local worker = client:worker({ queues = { "imports" } })

  local function import_page(cursor)
    print(("%s imports page %d"):format(release, cursor))
    if cursor == 2 then
      worker:stop() -- A deploy's SIGTERM does the same.
    end
    return cursor < 4 and cursor + 1 or nil
  end

  return worker:handle("import", function(_, job)
    local cursor, page = 1, 0 ---@type integer?, integer
    while cursor do
      page = page + 1
      cursor = job:step("page " .. page, function()
        return import_page(cursor)
      end)
    end
  end)
end

assert(client:queue("imports"):enqueue("import", {}, { attempts = 1 }))
new_worker("v1"):run({ burst = true }) --> v1 imports page 2
new_worker("v2"):run({ burst = true }) --> v2 imports page 3
print(assert(client:queue("imports"):stats()).totals.done .. " done") --> 1 done
server:stop()
