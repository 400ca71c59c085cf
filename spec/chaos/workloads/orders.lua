-- A queue of orders. Each registers two undos, receives a signal, sleeps, and then is done or dead, unless its producer
-- cancels it. Its own words in the ledger are
--
--   signalled ID          q:signal has answered for the order's name
--   registered ID         both calls of job:undo have returned
--   listening ID          a run is about to call job:receive
--   heard ID NAME         that call returned the signal, or "timeout"
--   undoing ID N UNDO     the order's Nth undo began, under this id
local core = require("jobq.core")
local excuses = require("spec.chaos.checks.excuses")
local jobq = require("jobq")

local orders = { queue = "orders", share = 0.005, settings = {} }

function orders.new_job(feed, args)
  args.fate = feed.random:one_of({ "done", "done", "dead", "cancelled" })
  args.timeout = args.fate == "cancelled" and 5 or feed.random:one_of({ 0.01, 0.05, false })
  return "order"
end

--- A short timeout races the signal. An order with none ends only if its signal reaches it.
function orders.each(feed, queue, job)
  local args, patience = job[2], core.now() + 60
  if args.fate == "cancelled" then
    core.sleep(feed.random:pick(20) / 1000)
    feed.note("cancel", args.id, select(3, feed:expect({ not_found = true }, queue:cancel(args.id))) or "ok")
    return
  end
  while not feed:expect({}, queue:signal(args.id, args.id)) do
    if core.now() > patience or args.timeout then -- With a timeout, the order ends anyway.
      return
    end
    core.sleep(0.05)
  end
  feed.note("signalled", args.id)
end

---@param context chaos.WorkerContext
function orders.handle(worker, context)
  local function order(args, job)
    for n = 1, args.forgets and 0 or 2 do
      job:undo(
        "undo " .. n,
        { "undo", { order = job.id, n = n }, { queue = n == 1 and "mixed" or nil, attempts = 1000 } }
      )
    end
    context.note("registered", job.id)
    context.note("listening", job.id)
    local _, name = job:receive("signal", { job.id, "never" }, { timeout = args.timeout or nil })
    context.note("heard", job.id, name)
    job:sleep("nap", 0.01)
  end

  worker:handle("order", function(args, job)
    context.note("start", job.id, context.name)
    local returned, raised = pcall(order, args, job)
    context.note(returned and args.fate == "done" and "end" or "again", job.id, context.name)
    if not returned then
      error(raised, 0)
    elseif args.fate ~= "done" then
      context.note("cancel", job.id, "fatal")
      return jobq.fatal("as planned")
    end
  end)

  worker:handle("undo", function(args, job)
    context.note("spawned", job.id, job.queue)
    context.note("undoing", args.order, args.n, job.id)
    context.note("start", job.id, context.name)
    context.note("end", job.id, context.name)
  end)
end

function orders.tend(queue)
  assert(queue:purge("dead"))
end

--- Returns the events of each subject, the earliest first.
local function by_subject(events)
  local found = {}
  for _, event in ipairs(events or {}) do
    found[event.subject] = found[event.subject] or {}
    table.insert(found[event.subject], event)
  end
  for _, list in pairs(found) do
    table.sort(list, function(a, b)
      return a.at < b.at
    end)
  end
  return found
end

---@param history chaos.History
---@param verdict chaos.Verdict
local function check_signals(history, verdict)
  local listening, heard = by_subject(history.other.listening), by_subject(history.other.heard)
  for id, events in pairs(heard) do
    verdict:count("received")
    for _, event in ipairs(events) do
      if event.rest ~= events[1].rest and not excuses.between(history, excuses.ROLLBACK, events[1].at, event.at) then
        verdict:violate("wavered", "job %s heard %s, and then %s", id, events[1].rest, event.rest)
      end
    end
  end
  for _, event in ipairs(history.other.signalled or {}) do
    local id = event.subject
    if listening[id] and (not heard[id] or heard[id][1].rest == "timeout" and event.at < listening[id][1].at) then
      verdict:violate("missed", "job %s did not get its signal", id)
    end
  end
end

--- Each undo has one id, and the first begins only when the second has ended.
---@param history chaos.History
---@param events table[] an order's `undoing`
---@return string? problem
local function find_disorder(history, events)
  local ids = {}
  for _, event in ipairs(events) do
    local n, id = event.rest:match("(%d) (%S+)")
    if (ids[n] or id) ~= id then
      return "has had an undo enqueued twice"
    elseif n == "1" and not ids["2"] then
      return "has had its undos out of order"
    end
    ids[n] = id
  end
  return not (ids["1"] and history.by_id[ids["1"]]) and "has lacked an undo" or nil
end

---@param history chaos.History
---@param verdict chaos.Verdict
local function check_undos(history, verdict)
  local undoing = by_subject(history.other.undoing)
  for id, events in pairs(by_subject(history.other.registered)) do
    local job, problem = history.by_id[id], nil
    if job.cancel then
      verdict:count("undone")
      problem = find_disorder(history, undoing[id] or {})
    elseif undoing[id] then
      problem = "was done, and undone"
    end
    -- A failover can take a cancel back, or the last steps before it.
    if
      problem and not (job.cancel and excuses.between(history, excuses.ROLLBACK, events[1].at, events[#events].at + 5))
    then
      verdict:violate("misundone", "job %s %s", id, problem)
    end
  end
end

function orders.check(history, verdict)
  check_signals(history, verdict)
  check_undos(history, verdict)
end

--- Guarantees 11 and 12: a signal is said to be sent that comes only for a second copy, and an order has no undos.
---@param crew chaos.Crew
function orders.plant(crew)
  local queue = crew.client:queue(orders.queue)
  crew.note("signalled", "deaf")
  for _, fate in ipairs({ "done", "dead" }) do
    assert(queue:enqueue("order", { fate = fate, timeout = 0, forgets = true }, { id = "deaf", dedup = 0 }))
    assert(crew:await(60, function()
      return (queue:get("deaf") or { state = "dead" }).state == "dead"
    end))
    assert(queue:signal("deaf"))
  end
  crew.note("accepted", "deaf", orders.queue)
end

return orders
