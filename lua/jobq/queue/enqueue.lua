-- Producing jobs.
local bulk = require("jobq.storage.bulk")
local check = require("jobq.util.check")
local core = require("jobq.core")
local hooks = require("jobq.queue.hooks")
local runtime = require("jobq.runtime")
local send = require("jobq.storage.enqueue")

local outbox = ngx and require("jobq.queue.outbox")

local ID_OPTIONS = { group = check.anything } -- The encoder checks it.

local enqueue = { methods = {} }
local methods = enqueue.methods

--- Passes on what the core's encoders return, raising where that is misuse.
---@generic T
---@param first T
---@param second any
---@param code? string
---@return T, any, string?
function enqueue.encoded(first, second, code)
  if code == "misuse" then
    check.misuse("%s", second)
  end
  return first, second, code
end

---@param queue jobq.Queue
---@param name string
---@param args? table
---@param options? table
---@return string? id
---@return string encoded_job_or_message
---@return string? code
function enqueue.encode(queue, name, args, options)
  if queue._hooks[1] then
    name, args, options = hooks.apply(queue._hooks, queue, name, args, options)
  end
  local id, encoded_job, code = core.encode_job(queue.name, queue._defaults, name, args, options)
  return id, encoded_job, code == "misuse" and check.misuse("%s", encoded_job) or code
end

---@param queue jobq.Queue
---@param jobs table[]
---@return string[]? ids
---@return any encoded_jobs_or_message
---@return string? code
function enqueue.encode_all(queue, jobs)
  check.value(jobs, check.table, "the list of jobs")
  jobs = queue._hooks[1] and hooks.apply_to_all(queue._hooks, queue, jobs) or jobs
  return enqueue.encoded(core.encode_jobs(queue.name, queue._defaults, jobs))
end

--- Why the queue would refuse an entry of `enqueue_many`, if it would.
---@param queue jobq.Queue
---@param job table
---@return string? message
function enqueue.problem(queue, job)
  local id, message = core.encode_job(queue.name, queue._defaults, job[1], job[2], job[3])
  return not id and message or nil
end

---@param self jobq.Queue
---@param name string
---@param args? table
---@param options? table
function methods.enqueue(self, name, args, options)
  local id, encoded_job, code = enqueue.encode(self, name, args, options)
  if not id then
    return nil, encoded_job, code
  end
  return send(self._partitions, id, encoded_job)
end

---@param self jobq.Queue
---@param jobs table[]
function methods.enqueue_many(self, jobs)
  local ids, encoded_jobs, refused = enqueue.encode_all(self, jobs)
  if not ids then
    return nil, encoded_jobs, refused
  end
  local statuses, message, code = bulk(self._partitions, { ids = ids, encoded_jobs = encoded_jobs }, "stop")
  if code then
    return nil, message, code, ids, statuses
  end
  return ids, statuses
end

---@param self jobq.Queue
---@param name string
---@param args? table
---@param options? table
function methods.enqueue_later(self, name, args, options)
  local id, encoded_job, code = enqueue.encode(self, name, args, options)
  if not id then
    return nil, encoded_job, code
  elseif runtime.in_nginx() then
    return outbox(self, id, encoded_job)
  end
  local sent, message
  sent, message, code = send(self._partitions, id, encoded_job)
  if not sent then
    self._log("error", "enqueue_later failed for job %s of queue %s: %s", id, self.name, message)
    return nil, message, code
  end
  return id
end

---@param self jobq.Queue
---@param name string
---@param args? table
---@param options? {group?: string|integer}
function methods.id(self, name, args, options)
  options = check.options(options, ID_OPTIONS)
  if self._hooks[1] then
    name, args, options = hooks.apply(self._hooks, self, name, args, options)
  end
  local defaults = { group = self._defaults and self._defaults.group }
  local id, message, code = enqueue.encoded(core.encode_job(self.name, defaults, name, args, { group = options.group }))
  if not id then
    return nil, message, code
  end
  return id
end

return enqueue
