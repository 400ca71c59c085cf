-- A world's receives, undos and steps with a policy, and what has to hold for them.
local sagas = { methods = {} }
local World = sagas.methods

function World:signal(name)
  local status, _, code = self.q:signal(name, name, { ttl = 1e6 })
  self:say("signal %s: %s", name, status or code)
  if (status == "sent") == (self.signals[name] ~= nil) and code ~= "full" then
    self:violate("repeated", "a signal was %s", status or code)
  end
  self.signals[name] = self.signals[name] or status and self.lab:now()
end

function World:receive(job, names, timeout)
  local copy = self:copy_of(job)
  copy.listens_until = copy.listens_until or self.lab:now() + timeout
  local _, heard = job:receive("signal", names, { timeout = timeout })
  local first = "timeout"
  for _, name in ipairs(names) do
    first = (self.signals[name] or math.huge) < (self.signals[first] or copy.listens_until) and name or first
  end
  if heard ~= (copy.heard or first) then
    self:violate("misheard", "a receive gave %s in place of %s", heard, copy.heard or first)
  elseif heard == "timeout" and self.lab:now() < copy.listens_until then
    self:violate("woken", "a receive has timed out early")
  end
  copy.heard = heard
end

function World:step_that_fails(job, failures, options)
  local copy = self:copy_of(job)
  job:step("with a policy", function()
    copy.step_failures = (copy.step_failures or 0) + 1
    assert(copy.step_failures > failures, "within its own attempts")
  end, options)
end

function World:undo(job, number, options)
  local copy = self:copy_of(job)
  job:undo("undo " .. number, { "undo", { copy = copy.key, number = number }, options })
  copy.undos, copy.id = math.max(copy.undos or 0, number), job.id
end

--- The handler of an undo.
function sagas.run_undo(world, job)
  local copy, number = world.copies[job.args.copy], job.args.number
  local was_cancelled = world:has_row("cancel while it runs")
  if copy.is_done and not was_cancelled then
    world:violate("misundone", "a job that was done is undone")
  elseif number >= (copy.undone or math.huge) then
    world:violate("misundone", "undo %d runs after undo %d", number, copy.undone)
  elseif number ~= (copy.undone or copy.undos + 1) - 1 and not (world.removes or world.crashes) then
    world:violate("misundone", "undo %d runs before a later one", number)
  end
  copy.undone = number
end

--- Called when a handler begins.
function sagas.check_start(world, job)
  local copy = job.args.parent and world.copies[job.args.parent.copy] or world:copy_of(job)
  if copy.undone then
    world:violate("misundone", "a job or its child runs after its undo")
  end
end

--- Called when no job is live. An undo is a job, which an operator or a worker without its handler can take.
function sagas.check_ending(world)
  local may_be_taken = world:has_row("cancel", "purge waiting", "purge delayed") or world.crashes
  for _, copy in pairs(world.copies) do
    if copy.undos and not copy.is_done and copy.undone ~= 1 and not may_be_taken then
      world:violate("misundone", "%s has not succeeded, and was not undone", world:short(copy.id))
    end
  end
end

return sagas
