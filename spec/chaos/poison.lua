-- A job that ends the worker that runs it, by os.exit or as the kernel does one that takes too much memory. One at a
-- time is live, in a queue of its own that the workers in nginx do not serve. Its own words in the ledger are
--
--   poisoned ID      it was enqueued
--   crashed ID       it has ended a worker
--   buried ID        it was found dead
local core = require("jobq.core")
local process = require("jobq.process")

local poison = { QUEUE = "poison" }

local ATTEMPTS = 2
local MAX_SEARCH = 10 -- Finding it among the jobs in flight may take so many crashes more.

---@param context chaos.WorkerContext
function poison.handle(worker, context)
  worker:handle("poison", function(args, job)
    context.note("crashed", job.id)
    context.note("fault", "poison", context.name, core.now())
    if args.exits then
      os.exit(1)
    end
    process.kill(core.pid(), "KILL")
  end)
end

---@param crew chaos.Crew
function poison.enqueue(crew)
  if not crew.poison_id then
    local options = { id = ("poison%.6f"):format(core.now()), attempts = ATTEMPTS }
    crew.poison_id = crew.client:queue(poison.QUEUE):enqueue("poison", { exits = crew.random:pick(2) == 1 }, options)
    if crew.poison_id then
      crew.note("poisoned", options.id)
    end
  end
end

--- Clears a dead one away. A failover can bring it back, and it is then buried again.
---@param crew chaos.Crew
function poison.tend(crew)
  local queue = crew.client:queue(poison.QUEUE)
  for _, job in ipairs((assert(queue:list("dead")))) do
    crew.note("buried", job.id)
    crew.poison_id = crew.poison_id ~= job.id and crew.poison_id or nil
    queue:delete(job.id)
  end
end

---@param history chaos.History
---@param verdict chaos.Verdict
function poison.check(history, verdict)
  local crashes, is_buried = {}, {}
  for _, event in ipairs(history.other.crashed or {}) do
    crashes[event.subject] = (crashes[event.subject] or 0) + 1
  end
  for _, event in ipairs(history.other.buried or {}) do
    is_buried[event.subject] = true
  end
  for _, event in ipairs(history.other.poisoned or {}) do
    local id = event.subject
    verdict:peak("crashes by one poison job", crashes[id] or 0, ATTEMPTS + MAX_SEARCH)
    if not is_buried[id] or (crashes[id] or 0) > ATTEMPTS + MAX_SEARCH then
      local fate = is_buried[id] and "dead only" or "not dead"
      verdict:violate("unburied", "job %s is %s after %d crashes", id, fate, crashes[id] or 0)
    end
  end
end

return poison
