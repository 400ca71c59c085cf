-- A client with no Redis, which checks what is enqueued as any client does, and records it.
local Client = require("jobq.client")
local check = require("jobq.util.check")
local core = require("jobq.core")
local enqueue = require("jobq.queue.enqueue")
local job_fields = require("jobq.queue.job_fields")
local prepared = require("jobq.queue.prepared")
local signal = require("jobq.queue.signal")
local status = require("jobq.storage.status")

local CONFLICT = require("jobq.protocol.letters").STATUS.conflict
local NO_REDIS = "a client from testing.client has no Redis: use testing.server for this call"
local SET_UP_CALLS = { "configure", "schedule", "pause", "resume" } -- An app may make these as it loads.

---@class jobq.Recording
---@field jobs table[] in the order of their enqueues
---@field by_id table<string, table> by queue and id
---@field is_ordered table<string, boolean> by queue
---@field latest table<string, string> by queue and group, the id of its latest job
---@field tokens table<string, string> of prepared jobs, each with its job's id
---@field signals {queue: string, name: string, value: any}[]
local Recording = {}
Recording.__index = Recording

function Recording:clear()
  self.jobs = {}
  self.by_id = {}
  self.latest = {}
  self.tokens = {}
  self.signals = {}
end

--- In an ordered group, a request with no options for deduplication merges only with the latest.
---@param queue string
---@param id string the derived one
---@param group string
---@return string id
function Recording:choose_id(queue, id, group)
  local latest = self.latest[queue .. " " .. group]
  if latest and latest:sub(1, #id) == id then
    return latest
  end
  return self.by_id[queue .. " " .. id] and id .. "-" .. #self.jobs or id
end

--- Tells whether a job is due only after it has expired. No time passes for a recorded job.
---@param options table
---@return boolean
local function can_never_run(options)
  local wait = options.delay or options.debounce or options.at and options.at - os.time() or 0
  return wait >= math.min(options.expires or math.huge, options.deadline or math.huge)
end

--- A recorded job never runs, so an id that comes again meets a waiting copy.
---@param queue string
---@param id string
---@param encoded_job string
---@return string? id
---@return string? status_or_message
---@return string? code
function Recording:add(queue, id, encoded_job)
  local job = job_fields.decode(core.job_words(encoded_job))
  if self.is_ordered[queue] and job_fields.is_in_turn(core.job_words(encoded_job)[2]) then
    id = self:choose_id(queue, id, job.group)
  end
  local key = queue .. " " .. id
  local found = self.by_id[key]
  local copy = found and not can_never_run(found.opts) and found
  if copy and (copy.name ~= job.name or copy.group ~= job.group) then
    return nil, status.refusal(CONFLICT, id, queue)
  elseif copy and not (job.opts.replace or job.opts.debounce) then
    return id, "duplicate"
  end
  local record = copy or { queue = queue, id = id, name = job.name, group = job.group }
  record.args = job.args
  record.opts = job.opts
  record.meta = job.meta
  record.tags = job.tags
  if copy then
    return id, "replaced"
  elseif job.group then
    self.latest[queue .. " " .. job.group] = id
  end
  self.by_id[key] = record
  table.insert(self.jobs, record)
  return id, "queued"
end

--- Answers as client:enqueue_prepared does with `partial`.
---@param lines string[]
---@return (string|false)[] ids
---@return (string|false)[] statuses
---@return table<integer, jobq.LineRefusal> refusals
function Recording:add_prepared(lines)
  local ids, statuses, refusals = {}, {}, {}
  for position, line in ipairs(lines) do
    local job, said, code = prepared.read(line)
    local id = job and self.tokens[job.token]
    if id then
      said = "duplicate"
    elseif job then
      id, said, code = self:add(job.queue, job.id, job.encoded_job)
      self.tokens[job.token] = id
    end
    ids[position] = id or job and job.id or false
    statuses[position] = id and said or false
    refusals[position] = code and { message = said, code = code }
  end
  return ids, statuses, refusals
end

---@param recording jobq.Recording
---@param lines string[]
---@param options? {partial?: boolean}
local function enqueue_prepared(recording, lines, options)
  check.value(lines, check.table, "the list of lines")
  if check.options(options, { partial = check.boolean }).partial then
    return recording:add_prepared(lines)
  end
  for position, line in ipairs(lines) do
    local _, message, code = prepared.read(line)
    if code then
      return nil, ("line %d: %s"):format(position, message), code
    end
  end
  local ids, statuses, refusals = recording:add_prepared(lines)
  for position in ipairs(lines) do
    if refusals[position] then
      return nil, ("line %d: %s"):format(position, refusals[position].message), refusals[position].code, ids, statuses
    end
  end
  return ids, statuses
end

--- Returns those of some recorded things that belong to a queue, or all.
---@param recorded {queue: string}[]
---@param queue? string
---@return table[]
local function of_queue(recorded, queue)
  local found = {}
  for _, item in ipairs(recorded) do
    if queue == nil or item.queue == check.value(queue, check.name, "the queue name") then
      table.insert(found, item)
    end
  end
  return found
end

---@param recording jobq.Recording
---@return table<string, function>
local function queue_methods(recording)
  local methods = {}

  function methods.enqueue(queue, name, args, options)
    local id, encoded_job, code = enqueue.encode(queue, name, args, options)
    if not id then
      return nil, encoded_job, code
    end
    return recording:add(queue.name, id, encoded_job)
  end

  function methods.enqueue_later(queue, name, args, options)
    local id, message, code = methods.enqueue(queue, name, args, options)
    if not id then
      return nil, message, code
    end
    return id
  end

  function methods.enqueue_many(queue, jobs)
    local ids, encoded_jobs, code = enqueue.encode_all(queue, jobs)
    if not ids then
      return nil, encoded_jobs, code
    end
    local statuses = {}
    local first_refusal
    for i, id in ipairs(ids) do
      local accepted_id, said, why = recording:add(queue.name, id, encoded_jobs[i])
      ids[i] = accepted_id or id
      statuses[i] = accepted_id and said or false
      if not (accepted_id or first_refusal) then
        first_refusal = ("job %d: %s"):format(i, said)
        code = why
      end
    end
    if code then
      return nil, first_refusal, code, ids, statuses
    end
    return ids, statuses
  end

  function methods.signal(queue, name, value, options)
    local words, message, code = signal.encode(name, value, options)
    if not words then
      return nil, message, code
    end
    for _, sent in ipairs(of_queue(recording.signals, queue.name)) do
      if sent.name == words[1] then
        return "duplicate"
      end
    end
    table.insert(recording.signals, { queue = queue.name, name = words[1], value = core.unpack(words[2]) })
    return "sent"
  end

  return methods
end

--- Makes a method that has passed its checks when it first asks for Redis.
---@param method function
---@return function
local function checks_only(method)
  return function(...)
    local returned, result, message, code = pcall(method, ...)
    if returned then
      return result, message, code
    elseif not tostring(result):find(NO_REDIS, 1, true) then
      local misuse = tostring(result):match("jobq: (.*)")
      if not misuse then
        error(result, 0)
      end
      check.misuse("%s", misuse)
    end
    return true
  end
end

---@param options? table those of jobq.new
---@return table client
return function(options)
  local client = Client.new(options) --[[@as table]]
  local recording = setmetatable({ is_ordered = {} }, Recording)
  recording:clear()
  local overrides = queue_methods(recording)
  client._router = setmetatable({ config = client._router.config, close = function() end }, {
    __index = function()
      check.misuse("%s", NO_REDIS)
    end,
  })

  function client.queue(self, name, defaults)
    local queue = Client.class.queue(self, name, defaults) --[[@as table]]
    for _, method in ipairs(SET_UP_CALLS) do
      queue[method] = checks_only(queue[method])
    end
    local check_settings = queue.configure
    function queue.configure(receiver, settings)
      local ok, message, code = check_settings(receiver, settings)
      if ok and settings.ordered ~= nil then
        recording.is_ordered[name] = settings.ordered
      end
      return ok, message, code
    end
    for method, override in pairs(overrides) do
      queue[method] = function(receiver, a, b, c)
        check.self(receiver, getmetatable(queue))
        return override(receiver, a, b, c)
      end
    end
    return queue
  end

  function client.enqueued(self, queue)
    check.self(self, Client.class)
    return of_queue(recording.jobs, queue)
  end

  function client.signals(self, queue)
    check.self(self, Client.class)
    return of_queue(recording.signals, queue)
  end

  function client.enqueue_prepared(self, lines, given)
    check.self(self, Client.class)
    return enqueue_prepared(recording, lines, given)
  end

  function client._forget_enqueued()
    recording:clear()
  end

  return client
end
