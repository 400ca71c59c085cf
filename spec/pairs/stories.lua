-- A world's tags, logs and watchers, and what has to hold for them.
local STATES = { "waiting", "delayed", "blocked", "running", "dead", "done", "expired", "cancelled" }

local stories = { methods = {} }
local World = stories.methods

local function name_of(queue, job)
  return ("%s %s %.6f %s"):format(queue, job.id, job.enqueued_at or 0, job.state)
end

local function has_tag(job, tag)
  return (" " .. table.concat(job.tags or {}, " ") .. " "):find(" " .. tag .. " ", 1, true)
end

function World:cancel_tagged(tag)
  self:say("cancel %s: %d", tag, assert(self.client:tagged(tag):cancel()))
  for _, job in ipairs((assert(self.client:tagged(tag):list()))) do
    if not (job.ended_at or job.name == "undo") then
      self:violate("mistagged", "%s is still %s", self:short(job.id), job.state)
    end
  end
end

function World:watch(queue, id)
  local changes, record = queue:watch(id, 0), queue:get(id)
  if changes and changes().state ~= record.state then
    self:violate("untold", "a watcher sees another state than q:get")
  end
end

--- Called when a handler begins. The log has a line of each earlier run, unless a worker was killed.
function stories.check_start(world, job)
  if job.args.parent and not job.tags and world:has_row("tags", "cancel by tag") then
    world:violate("mistagged", "a child lacks its parent's tags")
  end
  if world:has_row("log") then
    local copy = world:copy_of(job)
    copy.lines = (copy.lines or 0) + 1
    job:log(copy.key)
  end
end

local function check_story(world, queue, job)
  local copy = job.args and world.copies[("%s %.6f %s"):format(job.id, job.enqueued_at, job.args.value)]
  local lines = copy and copy.lines and job.state == "dead" and queue:get(job.id).state == "dead" and queue:log(job.id)
  if lines and #lines < copy.lines and not world:replaces() then
    world:violate("untold", "a log has %d lines of %d", #lines, copy.lines)
  elseif job.reason == "backoff" and not job.history then
    world:violate("untold", "a job in backoff has no history")
  end
end

--- Called when a worker has run all that it can. A tag finds what the lists have.
function stories.check_idle(world)
  if not world:has_row("tags", "cancel by tag", "log") then
    return
  end
  local listed = {}
  for _, queue in ipairs(world.queues) do
    for _, state in ipairs(STATES) do
      for _, job in ipairs((assert(queue:list(state, { limit = 1000 })))) do
        listed[name_of(queue.name, job)] = has_tag(job, "all") and state ~= "running" or nil
        check_story(world, queue, job)
      end
    end
  end
  for _, job in ipairs((assert(world.client:tagged("all"):list({ limit = 1000 })))) do
    if not (listed[name_of(job.queue, job)] or job.state == "running") then
      world:violate("mistagged", "a tag finds %s, which no list has, or finds it twice", name_of(job.queue, job))
    end
    listed[name_of(job.queue, job)] = nil
  end
  if next(listed) then
    world:violate("mistagged", "a tag does not find %s", (next(listed)))
  end
end

return stories
