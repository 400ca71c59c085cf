-- A queue whose jobs need a slot of their host and a share of one rate, and are offered more than those allow.
-- Its own word in the ledger is
--
--   calls ID HOST   the job has had its grant for that host
local jobq = require("jobq")

local limiters = { queue = "limiters", share = 1, most = 30, settings = { max_waiting = 60 } }

limiters.limits = { concurrency = 2, rate = { 25, 1 } }

function limiters.new_job(feed, args, options)
  local random = feed.random
  args.host = "host" .. random:pick(random:pick(4))
  args.sleep = random:pick(80) / 1000
  args.in_step = random:pick(2) == 1
  options.group = random:pick(4) == 1 and args.host or nil
  return "call"
end

function limiters.after(feed, queue, job)
  if feed.random:pick(10) == 1 then
    feed.note("cancel", job[2].id, select(3, feed:expect({ not_found = true }, queue:cancel(job[2].id))) or "ok")
  end
end

---@param context chaos.WorkerContext
function limiters.handle(worker, context)
  local client = jobq.new({ url = "unix:///unused" }) -- A job acquires through its worker's own connections.
  local hosts = client:limiter("host", { concurrency = limiters.limits.concurrency })
  local api = client:limiter("api", { rate = limiters.limits.rate })

  local function call(args, job)
    if not args.is_unlimited then
      job:acquire({ hosts, args.host }, api)
    end
    context.note("start", job.id, context.name)
    context.note("calls", job.id, args.host)
    jobq.sleep(args.sleep)
    context.note("end", job.id, context.name)
  end

  worker:handle("call", function(args, job)
    if not args.in_step then
      return call(args, job)
    end
    local is_replay = true
    job:step("call", function()
      is_replay = false
      call(args, job)
    end)
    for _, word in ipairs(is_replay and { "start", "end" } or {}) do
      context.note(word, job.id, context.name)
    end
  end)
end

--- Guarantee 14: jobs call their host without a grant.
---@param crew chaos.Crew
function limiters.plant(crew)
  local queue = crew.client:queue(limiters.queue)
  for n = 1, 50 do
    local id = "unlimited" .. n
    assert(crew:await(60, function()
      return queue:enqueue("call", { host = "host1", sleep = 0.02, is_unlimited = true }, { id = id })
    end))
    crew.note("accepted", id, limiters.queue)
  end
end

return limiters
