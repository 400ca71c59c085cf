-- Schedules. They are stored on a queue's first partition, and workers enqueue their ticks.
local changes = require("jobq.storage.changes")
local check = require("jobq.util.check")
local core = require("jobq.core")
local cron = require("jobq.util.cron")
local encoded = require("jobq.queue.enqueue").encoded
local every_queue = require("jobq.queue.every")
local inspect = require("jobq.queue.inspect")
local log = require("jobq.util.log")
local reads = require("jobq.storage.reads")
local registered = require("jobq.storage.registered")
local zone = require("jobq.util.zone")

local schedule = { methods = {} }
local methods = schedule.methods

local MAX_KEY_BYTES = 256 -- the key is part of each job's id
local MAX_JOB_BYTES = 64 * 1024 -- q:schedules returns them all at once
local KEY = check.rule(("a string of 1 to %d bytes"):format(MAX_KEY_BYTES), function(key)
  return type(key) == "string" and #key > 0 and #key <= MAX_KEY_BYTES
end)
local OPTIONS = {
  every = check.seconds(0.01),
  cron = check.string,
  tz = check.string,
  name = check.string,
  args = check.anything,
  opts = check.table,
}
local NOT_FOR_TICKS = { "id", "at", "replace", "debounce", "debounce_max" }

--- The queue's defaults under the schedule's options. A tick has an id of its own, so it needs no marker.
---@param queue jobq.Queue
---@param key string
---@param given table
---@return table
local function job_options(queue, key, given)
  local options = {}
  for name, value in pairs(queue._defaults or {}) do
    options[name] = value
  end
  for _, name in ipairs(NOT_FOR_TICKS) do
    options[name] = given[name] ~= nil and check.misuse("option 'opts.%s' cannot be used in a schedule", name) or nil
  end
  for name, value in pairs(given) do
    options[name] = value
  end
  options.id, options.dedup = key, 0
  return options
end

--- Checks a schedule without Redis, and returns a function that registers it.
---@param self jobq.Queue
---@param key string
---@param options table
---@return (fun(): true?, string?, string?)? register
---@return string? message
---@return string? code
function schedule.prepare(self, key, options)
  check.value(key, KEY, "the schedule's key")
  local given = check.options(check.value(options, check.table, "the schedule"), OPTIONS)
  if (given.every == nil) == (given.cron == nil) then
    check.misuse("a schedule needs either option 'every' or option 'cron'")
  elseif given.tz and given.every then
    check.misuse("option 'tz' needs option 'cron': 'every' counts elapsed time, which is the same in every zone")
  end
  check.value(given.name, check.string, "option 'name'")
  local id, encoded_job, code =
    encoded(core.encode_job(self.name, nil, given.name, given.args, job_options(self, key, given.opts or {})))
  if not id then
    return nil, encoded_job, code
  elseif #encoded_job > MAX_JOB_BYTES then
    return nil, "a schedule's job is limited to 64 KiB", "too_big"
  end
  local unreadable = given.tz and select(2, zone.offsets(given.tz))
  if unreadable then
    return nil, "option 'tz': " .. unreadable, "invalid"
  end
  local timing, problem = given.every and ("every %.0f"):format(given.every * 1000), nil ---@type string?, string?
  if given.cron then
    timing, problem = cron.compile(given.cron:sub(1, 1024), given.tz)
  end
  if not timing then
    return nil, "option 'cron' is not a valid expression: " .. log.printable(problem or ""), "invalid"
  end

  local function register()
    local ok, message, why = changes.schedule(self._partitions, timing, given.cron, encoded_job)
    if not ok then
      return nil, message, why
    end
    registered.schedule(self._partitions, key, register)
    return true
  end
  return register
end

---@param self jobq.Queue
---@param key string
---@param options table
function methods.schedule(self, key, options)
  local register, message, code = schedule.prepare(self, key, options)
  if not register then
    return nil, message, code
  end
  return register()
end

---@param self jobq.Queue
---@param key string
function methods.unschedule(self, key)
  registered.schedule(self._partitions, check.value(key, KEY, "the schedule's key"), nil)
  return inspect.by_id(self, key, "schedule", changes.unschedule)
end

---@param self jobq.Queue
function methods.schedules(self)
  local entries, message, code = reads.schedules(self._partitions)
  if not entries then
    return nil, message, code
  end
  return entries
end

--- Enqueues one job of a schedule, and leaves its next tick as it is. Returns the job's id.
---@param queue jobq.Queue
---@param key string
function schedule.run_now(queue, key)
  return inspect.by_id(queue, key, "schedule", changes.run_schedule)
end

---@param client jobq.Client
function schedule.of_every_queue(client)
  return every_queue(client, reads.all_schedules)
end

return schedule
