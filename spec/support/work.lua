-- An app for jobq work, and ways to watch its processes.
local Lab = require("spec.support.lab")

local work = {}

local APP = [[
local jobq, core = require("jobq"), require("jobq.core")
local function note(...)
  local ledger = assert(io.open("ledger", "a"))
  ledger:write(table.concat({ ... }, " ") .. "\n")
  ledger:close()
end
local worker = jobq.new():worker({ queues = { "q" }, lease = LEASE, grace = GRACE })
worker:handle("note", function(_, job) note("ran", job.id, "VERSION", jit and "luajit" or "lua5.4") end)
worker:handle("gated", function()
  note("began", core.pid())
  while not os.rename("go", "go") do core.sleep(0.005) end
end)
worker:handle("spin", function() while true do end end)
worker:handle("swallow", function() while true do pcall(function() while true do end end) end end)
worker:handle("block", function() os.execute("echo helper $$ >>ledger; exec sleep 600") end)
worker:handle("sleep", function() note("began", core.pid()) while true do core.sleep(0.01) end end)
worker:handle("exit", function() os.exit(3) end)
worker:handle("fail", function() error("two\nlines\27[2J", 0) end)
note("loaded", core.pid())
return worker
]]

--- The source of an app on queue "q", which adds to `lab:notes()` when run from the lab's folder.
--- Options: `version`, `grace`, `lease`.
function work.app(options)
  options = options or {}
  return (
    APP:gsub("%u+", { VERSION = options.version or "v1", GRACE = options.grace or 60, LEASE = options.lease or 5 })
  )
end

function work.write_app(lab, options)
  Lab.write(lab.dir .. "/app.lua", work.app(options))
end

function work.alive(pid)
  return Lab.read("/proc/" .. pid .. "/stat"):find("%) [^Z]") ~= nil
end

function work.await_end(pids)
  for _, pid in ipairs(pids) do
    Lab.eventually(function()
      return not work.alive(pid), pid .. " is alive"
    end)
  end
end

function work.await_log(process, pattern, count)
  Lab.eventually(function()
    return select(2, process:output():gsub(pattern, "")) >= (count or 1), process:output()
  end)
end

--- Starts jobq work on app.lua with these further words, and waits until its workers are ready.
function work.start(cli, processes, ...)
  local process = cli:start({ "work", "app.lua", "--processes", tostring(processes), ... })
  work.await_log(process, "is ready", processes)
  return process
end

return work
