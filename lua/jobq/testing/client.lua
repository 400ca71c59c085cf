-- A client with no Redis, which checks what is enqueued as any client does, and records it.
local Client = require("jobq.client")
local check = require("jobq.util.check")
local core = require("jobq.core")
local decode = require("jobq.testing.call").decode
local enqueue = require("jobq.queue.enqueue")
local status = require("jobq.storage.status")

local CONFLICT = require("jobq.protocol.letters").STATUS.conflict
local IN_TURN = "^[^|]*|[^|]*|[^|]*o1" -- A header has this; see protocol/options.lua.
local NO_REDIS = "a client from testing.client has no Redis: use testing.server for this call"
local SET_UP_CALLS = { "configure", "schedule", "pause", "resume" } -- An app may make these as it loads.

---@class jobq.Recording
---@field jobs table[] in the order of their enqueues
---@field by_id table<string, table> by queue and id
---@field is_ordered table<string, boolean> by queue
---@field latest table<string, string> by queue and group, the id of its latest job
local Recording = {}
Recording.__index = Recording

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
  local job = decode(encoded_job)
  if self.is_ordered[queue] and core.job_words(encoded_job)[2]:find(IN_TURN) then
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
  if copy then
    return id, "replaced"
  elseif job.group then
    self.latest[queue .. " " .. job.group] = id
  end
  self.by_id[key] = record
  table.insert(self.jobs, record)
  return id, "queued"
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
  local recording = setmetatable({ jobs = {}, by_id = {}, is_ordered = {}, latest = {} }, Recording)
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
    local found = {}
    for _, job in ipairs(recording.jobs) do
      if queue == nil or job.queue == check.value(queue, check.name, "the queue name") then
        table.insert(found, job)
      end
    end
    return found
  end

  function client._forget_enqueued()
    recording.jobs = {}
    recording.by_id = {}
    recording.latest = {}
  end

  return client
end
