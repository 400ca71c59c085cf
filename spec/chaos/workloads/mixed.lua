-- A queue with no limits. Half of its jobs have default options, and the others use one feature each.
local mixed = { queue = "mixed", share = 0.8, settings = {} }

local BLOCKING_ONE_IN = 20000

-- The arguments tell the handler in worker.lua what to do.
local FEATURES = {
  function(feed, _, options)
    options.priority = feed.random:pick(5) - 3
  end,
  function(feed, _, options)
    options.delay = feed.random:pick(500) / 1000
  end,
  function(_, args, options)
    args.progress, options.keep = true, 2
  end,
  function(_, _, options)
    options.expires, options.timeout, options.unique_until = 86400, 600, "finished"
  end,
  function(_, _, options)
    options.debounce = 0.05
  end,
  function(_, args, options)
    args.resend, options.dedup = true, 20
  end,
  function(feed, args)
    args.trouble = feed.random:one_of({ "fail", "fail", "later", "fatal" })
  end,
  function(feed, args, options)
    args.cancel, options.delay = true, feed.random:pick(2000) / 1000
  end,
  function(_, args, options)
    args.trace, args.promote, options.meta, options.delay = args.id, true, { trace = args.id }, 1
  end,
  function(feed, args, options)
    args.trouble, options.backoff, options.deadline = feed.random:one_of({ "fail", "retry" }), { 0.01, 0.02 }, 86400
  end,
  function(feed, args, options)
    options.group, options.priority = "tenant" .. feed.random:pick(50), feed.random:pick(3) - 2
    args.trouble = feed.random:pick(20) == 1 and "throttle" or nil
  end,
  function(_, args, options)
    options.group = args.id
  end,
  function(feed, args, options)
    args.log, args.trouble = true, feed.random:one_of({ "fail", "later", "fatal", "none" })
    options.tags, options.keep = { args.id, "customer" .. feed.random:pick(20) }, feed.random:pick(3) - 1
  end,
  function(feed, args, options)
    args.cancel, args.by_tag, options.tags, options.delay = true, true, { args.id }, feed.random:pick(2000) / 1000
  end,
}

function mixed.new_job(feed, args, options)
  local roll = feed.random:pick(2 * #FEATURES)
  if roll <= #FEATURES then
    FEATURES[roll](feed, args, options)
  end
  args.block = feed.random:pick(BLOCKING_ONE_IN) == 1 or nil
end

--- The job may be running or gone by now, so any answer is fine that is about the right job.
local function promote(feed, queue, id)
  feed:expect({ conflict = true, not_found = true }, queue:promote(id))
  local records = feed:expect({}, queue:get_many({ id }))
  assert(not (records and records[1]) or records[1].meta.trace == id, "this is another job's meta")
end

function mixed.after(feed, queue, job)
  local args = job[2]
  if args.promote then
    promote(feed, queue, args.id)
  elseif args.resend then -- If the marker does not stop it, the job runs twice.
    feed:expect({}, queue:enqueue(job[1], args, job[3]))
  elseif args.by_tag then
    local count = feed:expect({}, feed.client:tagged(args.id):cancel())
    feed.note("cancel", args.id, count == 0 and "not_found" or count and "ok" or "unknown")
  elseif args.cancel then
    local ok, _, code = feed:expect({ not_found = true }, queue:cancel(args.id))
    feed.note("cancel", args.id, ok and "ok" or code)
  end
end

function mixed.begin(queue)
  assert(queue:schedule("every", { every = 0.25, name = "tick", opts = { attempts = 1000 } }))
  assert(
    queue:schedule("cron", { cron = "* * * * *", tz = "Europe/Berlin", name = "tick", opts = { attempts = 1000 } })
  )
end

function mixed.handle(worker, context)
  worker:handle("tick", function(_, job)
    context.note("spawned", job.id, job.queue)
    context.note("start", job.id, context.name)
    context.note("end", job.id, context.name)
  end)
end

function mixed.tend(queue)
  assert(queue:retry_dead())
end

function mixed.finish(queue)
  assert(queue:unschedule("every"))
  assert(queue:unschedule("cron"))
end

return mixed
