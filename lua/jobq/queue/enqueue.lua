-- Producing jobs.
local blocking = require("jobq.runtime.blocking")
local bulk = require("jobq.storage.bulk")
local check = require("jobq.util.check")
local core = require("jobq.core")
local status = require("jobq.storage.status")
local runtime = require("jobq.runtime")

local gather = ngx and require("jobq.storage.gather")
local outbox = ngx and require("jobq.queue.outbox")

local FIRST_SLICE = 100 -- jobs; the rest of a long list is encoded while Redis works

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

---@param router jobq.Router
---@param partition jobq.Partition
---@param wire string
---@param deadline number
---@return string? letter
---@return string? message
---@return string? code
local function send_alone(router, partition, wire, deadline)
  local replies, message, code = router:finish(router:begin((partition:slice({ wire }, 1)), deadline))
  if not replies then
    return nil, message, code
  end
  return status.letter(replies[1], 1), replies.unconfirmed
end

---@param self jobq.Queue
---@param id string
---@param wire string
---@return string? id
---@return string? status_or_message
---@return string? code
---@return string? id
local function deliver(self, id, wire)
  local partitions, gathered = self._partitions, gather and runtime.current() ~= blocking
  local router = partitions.router
  local deadline = router:deadline()
  local letter, message, code
  repeat -- Partitions:settle, without a closure for every job
    local partition = partitions:of(id)
    letter, message, code = (gathered and gather or send_alone)(router, partition, wire, deadline, send_alone)
    local again = code == "shape"
    if again then
      again, message, code = partitions:reconcile(partition, "write", deadline)
    end
  until not again
  if not letter then
    return nil, message, code, code == "unknown" and id or nil
  elseif not status.ACCEPTED[letter] then
    return nil, status.refusal(letter, id, self.name)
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
  local id, wire, code = enqueue.encoded(core.encode_job(self.name, self._defaults, name, args, options))
  if not id then
    return nil, wire, code
  end
  return deliver(self, id, wire)
end

---@param self jobq.Queue
---@param jobs table[]
function methods.enqueue_many(self, jobs)
  check.value(jobs, check.table, "the list of jobs")
  local name, defaults, ids, wires = self.name, self._defaults, {}, {}
  -- In nginx other code runs during the waits, and could change the list after it has been checked.
  local gradual = not ngx and rawget(jobs, core.SLICE_JOBS + 1) and core.are_simple(name, defaults, jobs)
  local valid, message, code =
    enqueue.encoded(core.encode_jobs(name, defaults, jobs, ids, wires, gradual and FIRST_SLICE or nil))
  if not valid then
    return nil, message, code
  end
  local function encode(last)
    local encoded, problem = core.encode_jobs(name, defaults, jobs, ids, wires, last)
    if not encoded then
      check.misuse("the list of jobs changed during the call, and is partly stored: %s", problem)
    end
  end
  local statuses
  statuses, message, code = bulk(self._partitions, { ids = ids, wires = wires, encode = gradual and encode or nil })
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
  local id, wire, code = enqueue.encoded(core.encode_job(self.name, self._defaults, name, args, options))
  if not id then
    return nil, wire, code
  elseif runtime.in_nginx() then
    return outbox(self, id, wire)
  end
  local sent, message
  sent, message, code = deliver(self, id, wire)
  if not sent then
    self._log("error", "enqueue_later failed for job %s of queue %s: %s", id, self.name, message)
    return nil, message, code
  end
  return id
end

---@param self jobq.Queue
---@param name string
---@param args? table
function methods.id(self, name, args)
  local id, message, code = enqueue.encoded(core.encode_job(self.name, nil, name, args))
  if not id then
    return nil, message, code
  end
  return id
end

return enqueue
