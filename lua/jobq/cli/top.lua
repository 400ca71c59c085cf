-- jobq top: the queues' rates and the workers' jobs, redrawn until it is interrupted.
local connection = require("jobq.cli.connection")
local core = require("jobq.core")
local process = require("jobq.process")
local exit = require("jobq.cli.exit")
local json = require("jobq.util.json")
local output = require("jobq.cli.output")
local overview = require("jobq.cli.overview")
local values = require("jobq.cli.values")

local top = {}

local CLEAR = "\27[H\27[2J"
local MAX_WORKERS = 15
local RATES = { "queued", "done", "retried", "died" }

function top.describe(command)
  overview.describe(command)
  command:option("--interval", "Between two frames.", "1s"):argname("<time>"):convert(values.seconds)
  command:option("--count", "Stop after this many frames."):argname("<n>"):convert(values.whole(1))
end

---@alias jobq.Frame {at: number, queues: any[], stats: table<string, table>, workers: table[], status: integer}

---@param client any
---@param names string[]
---@param before? jobq.Frame
---@return jobq.Frame
local function sample(client, names, before)
  local queues = {}
  for i, name in ipairs(names[1] and names or exit.unless(client:queues())) do
    queues[i] = client:queue(name)
  end
  local now = core.now()
  local by_name, status = connection.each(queues, function(queue)
    return queue:stats()
  end)
  for name, stats in pairs(by_name) do
    local earlier = before and before.stats[name]
    if before and earlier then
      stats.rates = {}
      for total, count in pairs(stats.totals) do
        stats.rates[total] = math.max(count - earlier.totals[total], 0) / (now - before.at)
      end
    end
  end
  local workers = exit.unless(client:workers())
  return { at = now, queues = queues, stats = json.object(by_name), workers = workers, status = status }
end

---@param frame jobq.Frame
---@return string
local function draw(frame)
  local headings = { ">QUEUED/S", ">DONE/S", ">RETRIED/S", ">DIED/S" }
  local text = output.table(overview.queue_table(frame.queues, frame.stats, headings, function(stats)
    local cells = {}
    for i, total in ipairs(RATES) do
      cells[i] = stats.rates and ("%.1f"):format(stats.rates[total]) or "-"
    end
    return (table.unpack or unpack)(cells)
  end))
  local busy = {}
  local slots = 0
  local running = 0
  for _, worker in ipairs(frame.workers) do
    slots = slots + worker.concurrency
    running = running + worker.running
    if worker.job then
      busy[#busy + 1] = worker
    end
  end
  table.sort(busy, function(a, b)
    return a.job.age > b.job.age
  end)
  local summary = "%s\n%s, %d in a slow job; %d of %s in use\n"
  text = summary:format(text, output.count(#frame.workers, "worker"), #busy, running, output.count(slots, "slot"))
  for i = #busy, MAX_WORKERS + 1, -1 do
    busy[i] = nil
  end
  return busy[1] and text .. output.table(overview.worker_table(busy)) or text
end

---@param deadline number
---@return boolean go_on
local function sleep_until(deadline)
  repeat
    local signal = process.await_signal(deadline - core.now())
    if signal == "INT" or signal == "QUIT" or signal == "TERM" or signal == "HUP" then
      return false
    end
  until core.now() >= deadline
  return true
end

function top.run(args, options)
  if args.interval < 0.05 then
    exit.misuse("--interval must be at least 50ms")
  end
  local _, client = connection.queues(options, args.queues)
  local terminal = process.is_terminal(1)
  local frames = 0
  local last
  repeat
    local due = core.now() + args.interval
    local ok, frame = pcall(sample, client, args.queues, last)
    local ending = not ok and frame --[[@as any]]
    if ending and (type(ending) ~= "table" or args.count) then
      error(ending, 0)
    elseif ending then -- an outage is when this is watched most
      output.note("%s", ending.message)
    elseif args.json then
      output.json({ time = os.time(), queues = frame.stats, workers = frame.workers })
    else
      output.write(("%sjobq top  %s\n\n%s\n"):format(terminal and CLEAR or "", output.time(os.time()), draw(frame)))
    end
    frames = frames + 1
    if ok then
      last = frame
    end
  until frames == args.count or not sleep_until(due)
  return args.count and last and last.status
end

return top
