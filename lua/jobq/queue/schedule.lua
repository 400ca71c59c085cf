-- Schedules. They are stored on a queue's first partition, and workers enqueue their ticks.
local by_id = require("jobq.queue.by_id")
local check = require("jobq.util.check")
local core = require("jobq.core")
local cron = require("jobq.util.cron")
local declared_config = require("jobq.queue.declared_config")
local encoded = require("jobq.queue.enqueue").encoded
local hash_tags = require("jobq.storage.hash_tags")
local log = require("jobq.util.log")
local record = require("jobq.queue.record")
local zone = require("jobq.util.zone")

local schedule = { methods = {} }
local methods = schedule.methods

local MAX_KEY_BYTES = 256 -- the key is part of each job's id
local MAX_JOB_BYTES = 64 * 1024 -- q:schedules returns them all at once
local MAX_CRON_BYTES = 1024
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
    if given[name] ~= nil then
      check.misuse("option 'opts.%s' cannot be used in a schedule", name)
    end
    options[name] = nil
  end
  for name, value in pairs(given) do
    options[name] = value
  end
  options.id = key
  options.dedup = 0
  return options
end

---@param partitions jobq.Partitions
---@param timing string
---@param expression? string as the caller wrote it
---@param encoded_job string with the schedule's key as its id
---@param is_declared? boolean
local function store(partitions, timing, expression, encoded_job, is_declared)
  local name = cron.zone(timing)
  local offsets, problem = "", nil ---@type string?, string?
  if name then
    offsets, problem = zone.offsets(name)
  end
  if not offsets then
    return nil, problem, "invalid"
  end
  local words = core.job_words(encoded_job)
  local refusal, why = hash_tags.job_refusal(partitions, words[1], core.job_group(encoded_job))
  if refusal then
    return nil, refusal, why
  end
  local job = core.pack(words, "the schedule") -- Some servers limit the words of a request.
  local stored, message, code = partitions:call({
    script = "schedule",
    words = { timing, expression or "", offsets, job, is_declared and "app" or nil },
    writes = true,
    intent = "force",
  })
  if stored == "partitioned" then
    return nil, "a schedule cannot have option 'group' on a queue of several partitions", "invalid"
  elseif stored == 0 then
    return nil, "a queue is limited to 1,000 schedules", "too_big"
  elseif not stored then
    return nil, message, code
  end
  return true
end

--- Checks a schedule without Redis, and returns a function that registers it.
---@param self jobq.Queue
---@param key string
---@param options table
---@param is_declared? boolean it belongs to an app, and ticks only while a live worker declares it
---@return (fun(): true?, string?, string?)? register
---@return string? message
---@return string? code
function schedule.prepare(self, key, options, is_declared)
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
  local timing, problem
  if given.cron and #given.cron > MAX_CRON_BYTES then
    problem = "it is longer than 1,024 bytes"
  elseif given.cron then
    timing, problem = cron.compile(given.cron, given.tz)
  else
    timing = ("every %.0f"):format(given.every * 1000)
  end
  if not timing then
    return nil, "option 'cron' is not a valid expression: " .. log.printable(problem or ""), "invalid"
  end

  local function register()
    local ok, message, why = store(self._partitions, timing, given.cron, encoded_job, is_declared)
    if not ok then
      return nil, message, why
    end
    declared_config.schedule(self._partitions, key, register)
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
  declared_config.schedule(self._partitions, check.value(key, KEY, "the schedule's key"), nil)
  return by_id.run(self, key, "schedule", function(partitions, checked)
    local reply, message, code = partitions:call({ script = "unschedule", words = { checked }, receipt = true })
    return reply and reply ~= "not_found", message, code
  end)
end

---@param entries table[] from the script
---@return table[] schedules by key
function schedule.from_reply(entries)
  for i, entry in ipairs(entries) do
    local fields = record.fields(entry[3])
    local job = core.decode(entry[3])
    local every = tonumber((fields["jobq:timing"] or ""):match("^every (%d+)$"))
    entries[i] = {
      key = entry[1],
      name = job.name,
      args = job.args,
      every = every and every / 1000,
      cron = not every and fields["jobq:given"] or nil,
      tz = cron.zone(fields["jobq:timing"] or ""),
      next_at = (tonumber(fields["jobq:held"]) or entry[2]) / 1e6,
      declared = fields["jobq:declared"] and true,
      held = fields["jobq:held"] and true,
    }
  end
  table.sort(entries, function(a, b)
    return a.key < b.key
  end)
  return entries
end

---@param self jobq.Queue
function methods.schedules(self)
  local entries, message, code = self._partitions:call({ script = "schedules" })
  if not entries then
    return nil, message, code
  end
  return schedule.from_reply(entries)
end

--- Stores a time zone's offsets as this machine has them. Returns what kept it from doing so.
---@param partitions jobq.Partitions
---@param name string
---@return string? problem
function schedule.renew_zone(partitions, name)
  local offsets, problem = zone.offsets(name)
  local in_use, message = partitions.router:call(partitions.list[1]:request("renew_zone", { name, offsets or "" }))
  if in_use == 1 then
    return problem
  end
  return message
end

return schedule
