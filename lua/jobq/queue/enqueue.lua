-- Producing jobs.
local bulk = require("jobq.storage.bulk")
local check = require("jobq.util.check")
local core = require("jobq.core")
local hash_tags = require("jobq.storage.hash_tags")
local hooks = require("jobq.queue.hooks")
local runtime = require("jobq.runtime")
local schema = require("jobq.storage.schema")
local status = require("jobq.storage.status")

local buffer = ngx and require("jobq.queue.later_buffer")
local pipeline = ngx and require("jobq.storage.pipeline")

local ID_OPTIONS = { group = check.anything, delay = check.anything, at = check.anything } -- The encoder checks them.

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
  if code == "misuse" then
    check.misuse("%s", encoded_job)
  end
  return id, encoded_job, code
end

---@param queue jobq.Queue
---@param jobs table[]
---@return string[]? ids
---@return any encoded_jobs_or_message
---@return string? code
function enqueue.encode_all(queue, jobs)
  check.value(jobs, check.table, "the list of jobs")
  if queue._hooks[1] then
    jobs = hooks.apply_to_all(queue._hooks, queue, jobs)
  end
  return enqueue.encoded(core.encode_jobs(queue.name, queue._defaults, jobs))
end

--- In nginx the job shares a script call with those of other requests.
---@param router jobq.Router
---@param partition jobq.Partition
---@param encoded_job string
---@param deadline number
---@return string? letter
---@return string? message beside a letter, why the replicas have not confirmed the job
---@return string? code
---@return string? id the one that the job got, if that is another
local function send_to(router, partition, encoded_job, deadline)
  if runtime.in_nginx() then
    local letter, message, code, id = pipeline(router, partition, encoded_job, deadline)
    if letter ~= false then
      return letter, message, code, id
    end
  end
  local request = partition:slice({ encoded_job }, 1)
  local replies, message, code = router:finish(router:begin(request, deadline))
  if not replies then
    return nil, message, code
  end
  return status.letter(replies[1], 1), replies.unconfirmed, nil, status.other_ids(replies[1])[1]
end

--- Every single enqueue comes this way, so it repeats its call by itself, without the closure that a verb would need.
---@param partitions jobq.Partitions
---@param id string
---@param encoded_job string
---@return string? id
---@return string? status_or_message
---@return string? code
---@return string? id if the job may be stored in spite of the failure
local function send(partitions, id, encoded_job)
  runtime.current() -- This raises in a phase of nginx that cannot wait, before the job is handed to a timer.
  if core.has_brace(encoded_job) then
    local refusal, why = hash_tags.job_refusal(partitions, id, core.job_group(encoded_job))
    if refusal then
      return nil, refusal, why
    end
  end
  local router = partitions.router
  local deadline = router:deadline()
  local letter, message, code, other_id
  repeat
    local partition = partitions:of_new_job(id, encoded_job)
    local recovered
    letter, message, code, other_id = send_to(router, partition, encoded_job, deadline)
    if code == "schema" then
      recovered, message, code =
        schema.recover({ partitions = partitions, partition = partition, refusal = message }, "write", deadline)
    end
  until not recovered
  id = other_id or id
  if not letter then
    return nil, message, code, code == "unknown" and id or nil
  elseif not status.ACCEPTED[letter] then
    return nil, status.refusal(letter, id, partitions.name)
  elseif message then
    return nil, message, "unconfirmed", id
  end
  return id, status.ACCEPTED[letter]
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
    return buffer(self, id, encoded_job)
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
---@param options? {group?: string|integer, delay?: number, at?: number}
function methods.id(self, name, args, options)
  options = check.options(options, ID_OPTIONS)
  if self._hooks[1] then
    name, args, options = hooks.apply(self._hooks, self, name, args, options)
  end
  local given = self._defaults or {}
  local defaults = { group = given.group, delay = given.delay, at = given.at }
  local own = { group = options.group, delay = options.delay, at = options.at }
  local id, message, code = enqueue.encoded(core.encode_job(self.name, defaults, name, args, own))
  if not id then
    return nil, message, code
  end
  return id
end

return enqueue
