-- One case's two queues, and the story of what was done to them. features.lua's rows act through this.
local checks = require("spec.pairs.checks")
local sagas = require("spec.pairs.sagas")
local stories = require("spec.pairs.stories")
local merged = require("spec.support.merged")

local World = merged(sagas.methods, stories.methods)
World.__index = World

local START_OPTIONS = { delay = true, at = true, debounce = true }
local CHILD_OPTIONS = { "attempts", "backoff", "keep", "priority", "deadline" }
local REFUSALS = { conflict = true, queue_full = true, full = true }

function World.new(lab, rows, random)
  local client = lab:connect()
  local self = setmetatable({
    lab = lab,
    rows = rows,
    random = random,
    client = client,
    q = client:queue("q"),
    began = math.floor(lab:now()),
    settings = {},
    unconfigured = {}, -- the queues that have lost those, by name
    troubles = {}, -- by the value that has it
    story = {},
    violations = {},
    events = 0,
    requests = {},
    runs = {},
    seen = {}, -- the queue and id of each job so far
    touched = {}, -- by id, the commands that were given for it
    copies = {}, -- by `World:copy_of`, what its runs have done
    owners = {}, -- by idempotency key, its copy
    once = {}, -- by id with an endless marker, its copy
    latest = {}, -- by ordered group, the id of its latest request
    had_trouble = {}, -- by id
    short_ids = {},
    signals = {}, -- by name, when it was sent
  }, World)
  self.was_retried = self:has_row("retry", "retry_dead")
  self.queues = { self.q, client:queue("kids") }
  for _, row in ipairs(rows) do
    self.worker = merged(self.worker or {}, row.worker)
    self.has_shape = self.has_shape or row.shape ~= nil
    self.removes = self.removes or row.removes
    self.crashes = self.crashes or row.crashes
    self.prepares = self.prepares or row.prepares
    if row.trouble then
      self.troubles[self.troubles.b and "a" or "b"] = row
    end
  end
  return self
end

function World:say(format, ...)
  table.insert(self.story, format:format(...))
end

--- Notes that a rule is broken. `kind` is a key of checks.RULES.
function World:violate(kind, format, ...)
  table.insert(self.violations, { kind = kind, message = format:format(...), after = #self.story })
end

--- Returns a number that orders requests and runs.
function World:next_event()
  self.events = self.events + 1
  return self.events
end

function World:short(id)
  if not self.short_ids[id] then
    table.insert(self.short_ids, id)
    self.short_ids[id] = "#" .. #self.short_ids
  end
  return self.short_ids[id]
end

--- Returns a queue and an id in it, of a dead or live job if there is one.
function World:any_job()
  local found = {}
  for _, queue in ipairs(self.queues) do
    for _, state in ipairs({ "dead", "dead", "waiting", "delayed", "blocked" }) do
      for _, job in ipairs((assert(queue:list(state)))) do
        table.insert(found, { queue, job.id })
      end
    end
  end
  local chosen = self.random:one_of(found[1] and found or self.seen) or { self.q, "none" }
  return chosen[1], chosen[2]
end

function World:has_row(...)
  for _, row in ipairs(self.rows) do
    for _, name in ipairs({ ... }) do
      if row.name == name then
        return true
      end
    end
  end
  return false
end

function World:is_ordered(queue)
  return self.settings.ordered and not self.unconfigured[queue]
end

function World:switches_order()
  return self:has_row("switch the order") or self.was_destroyed
end

function World:replaces()
  return self:has_row("replace", "debounce")
end

--- A timeout in a batch ends the run of all its jobs.
function World:times_out()
  return self.worker.batch and self:has_row("timeout")
end

--- A follow-up that dies with the run before it leaves one record for two deaths.
function World:has_followups()
  return self:has_row("request while it runs") or self.crashes
end

function World:configure(settings)
  for _, queue in ipairs(self.queues) do
    assert(queue:configure(settings))
  end
  self.settings = merged(self.settings, settings)
  self.unconfigured = {}
  self.latest = {}
end

function World:destroy(queue)
  local ok, _, code = queue:destroy()
  self:say("destroy %s: %s", queue.name, code or "ok")
  if ok then
    self.was_destroyed = true
    self.unconfigured[queue.name] = true
    self.ticks = queue ~= self.q and self.ticks or nil
    self.signals = queue ~= self.q and self.signals or {}
    self.latest = {}
  end
end

function World:schedule(every)
  assert(self.q:schedule("tick", { every = every, name = "tick" }))
  self.ticks = { every = every, since = self.lab:now() }
end

function World:pass_time(seconds)
  if seconds > 0 then
    self:say("%g s pass", seconds)
    self.lab.clock:step(seconds)
  end
end

--- Returns the options that the rows give a job. Of the ways to put off its start, it takes the last.
function World:options_for(value)
  local options = merged((self.troubles[value] or {}).troubled_options or {})
  for _, row in ipairs(self.rows) do
    local given = type(row.options) == "function" and row.options(self, value) or row.options or {}
    for name in pairs(given) do
      if START_OPTIONS[name] then
        options.delay, options.at, options.debounce = nil, nil, nil
      end
    end
    options = merged(options, given)
  end
  options.debounce_max = options.debounce and options.debounce_max
  return options
end

function World:enqueue(name, args, options)
  if not self.prepares then
    return self.q:enqueue(name, args, options)
  end
  local line = assert(self.q:prepare(name, args, options))
  local ids, statuses, code = self.client:enqueue_prepared({ line })
  if not ids then
    return nil, statuses, code
  end
  local ids_again, statuses_again = self.client:enqueue_prepared({ line })
  if not (ids_again and ids_again[1] == ids[1] and statuses_again[1] == "duplicate") then
    self:violate("repeated", "a prepared line was accepted twice")
  end
  return ids[1], statuses[1]
end

--- Tells whether an id is in its last attempt, as it can be for a while after its worker has died.
function World:is_in_last_attempt(id)
  for _, job in ipairs((assert(self.q:list("running")))) do
    if job.id == id then
      return job.attempt == job.opts.attempts
    end
  end
  return false
end

function World:request(value)
  local request = { value = value, options = self:options_for(value), before = self.lab:now() }
  local args = { value = value }
  for _, row in ipairs(self.rows) do
    args = merged(args, row.args)
  end
  if self.has_shape then -- The children have the trouble, and the timeout that goes with it.
    request.options.timeout = nil
  end
  local id, status, code = self:enqueue(self.has_shape and "flow" or "job", args, request.options)
  assert(id or REFUSALS[code], status)
  self:say("%s: %s", value, id and status .. " " .. self:short(id) or code)
  if id then
    request.id, request.status, request.event, request.after = id, status, self:next_event(), self.lab:now()
    request.follows_last_attempt = self.crashes and self:is_in_last_attempt(id)
    checks.answer(self, request)
    table.insert(self.requests, request)
    table.insert(self.seen, { self.q, id })
  end
  return request
end

function World:new_worker()
  return self.client:worker({ queues = { "q", "kids" }, concurrency = self.worker.concurrency })
end

--- Lets a worker in another process start some jobs, and end in the way that `how` says.
function World:crash_worker(how)
  local before = #self.lab:notes("crashed")
  local body = ([[note("crashed", job.id) jobq.sleep(0.005) %s]]):format(how)
  local options = { queues = { "q", "kids" }, concurrency = self.worker.concurrency, lease = 0.5 }
  options.run = "{ burst = true }"
  self.lab:worker(body, options):wait()
  local ids = self.lab:notes("crashed")
  for i = before + 1, #ids do
    self:say("crash in %s", self:short(ids[i]))
    table.insert(self.runs, { id = ids[i], event = self:next_event() })
  end
end

--- Returns what the runs of a job's copy have done so far.
function World:copy_of(job)
  local key = ("%s %.6f %s"):format(job.id, job.enqueued_at, job.args.value)
  self.copies[key] = self.copies[key] or { key = key, steps = {}, awaits = {} }
  return self.copies[key]
end

--- Takes a step, and tells whether it was new.
function World:step(job, key)
  local is_new = false
  job:step(key, function()
    is_new = true
    checks.step(self, job, key)
  end)
  return is_new
end

--- A slot for each value, and a rate for all.
function World:acquire(job)
  local slots = self.client:limiter("slots", { concurrency = 1 })
  job:acquire({ slots, job.args.value }, self.client:limiter("rate", { rate = { 2, 20 } }))
  checks.granted(self, slots:stats(job.args.value))
end

function World:sleep(job, seconds)
  local copy = self:copy_of(job)
  copy.wakes_at = copy.wakes_at or self.lab:now() + seconds
  job:sleep("nap", seconds)
  checks.awake(self, job, copy)
end

--- Returns an entry for the job's next await. A child with the value "middle" has children itself.
function World:child(job, value, options)
  local copy, given = self:copy_of(job), self:options_for(value)
  options = merged((self.troubles[value] or {}).troubled_options or {}, options)
  for _, name in ipairs(CHILD_OPTIONS) do
    options[name] = given[name]
  end
  local parent = { queue = job.queue, id = job.id, copy = copy.key, await = copy.awaited + 1 }
  return { value == "middle" and "middle" or "job", { value = value, parent = parent }, options }
end

function World:await(job, children, options)
  local copy = self:copy_of(job)
  local calls = copy.awaits[copy.awaited + 1] and checks.count_calls(self)
  copy.awaited = copy.awaited + 1
  job:await("await " .. copy.awaited, children, options)
  copy.awaits[copy.awaited] = "over"
  checks.replayed(self, copy, calls)
end

return World
