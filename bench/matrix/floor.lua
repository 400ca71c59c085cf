-- The hand-written version of bench/floor/ in the matrix. bench/matrix/trial.lua has the usage.
local Client = require("bench.floor.client")
local core = require("jobq.core")

local mode, workload, gate = arg[1], require("dkjson").decode(arg[3]), arg[4]
local client, kind = Client.new(tonumber(arg[2])), workload.floor
local MESSAGE = "bench/matrix/jobq.lua:43: try again"
local TRACEBACK = "stack traceback:\n\t[C]: in function 'error'\n"
  .. "\tbench/matrix/jobq.lua:43: in function <bench/matrix/jobq.lua:40>"
local NOTES = { keep = { "\129\165pages\7" }, children = { "d\7" }, fails = { MESSAGE, TRACEBACK, MESSAGE .. MESSAGE } }

local function fill()
  client:load()
  local size = workload.singly and 1 or workload.children or 500
  local count = workload.jobs * (workload.children or 1)
  for first = 0, count - 1, size do
    client:enqueue(kind, first, math.min(first + size, count) - 1)
  end
  print("filled " .. workload.jobs)
end

local function work()
  print("ready")
  while not os.rename(gate, gate) do
    core.sleep(0.001)
  end
  local want, runs, notes = workload.compute and 5 or workload.limit or 500, 0, {}
  repeat
    local ids = client:sync(kind, want, notes)
    local each = runs < workload.jobs * (workload.children or 1) and NOTES[kind] or {}
    runs, notes = runs + #ids, {}
    for _ = 1, #ids do
      table.move(each, 1, #each, #notes + 1, notes)
    end
    local deadline = core.now() + #ids * (workload.compute or 0)
    repeat
    until core.now() >= deadline
  until not ids[1]
  local parents = workload.children and workload.jobs or 0
  print(("done %d %f"):format((workload.fail_once and math.floor(runs / 2) or runs) + parents, core.now()))
end

io.stdout:setvbuf("line")
assert(({ fill = fill, work = work })[mode])()
