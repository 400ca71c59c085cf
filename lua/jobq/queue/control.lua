-- Acting on jobs that are in a queue.
local changes = require("jobq.storage.changes")
local check = require("jobq.util.check")
local destroy = require("jobq.storage.destroy")
local inspect = require("jobq.queue.inspect")

local control = { methods = {} }
local methods = control.methods

local PURGEABLE = check.one_of("waiting", "delayed", "blocked", "dead")
local FILTER = { name = check.string, error = check.string }

---@param self jobq.Queue
---@param id string|integer
function methods.cancel(self, id)
  return inspect.by_id(self, id, "live job", changes.cancel)
end

---@param self jobq.Queue
---@param id string|integer
function methods.retry(self, id)
  return inspect.by_id(self, id, "dead job", changes.retry)
end

---@param self jobq.Queue
---@param id string|integer
function methods.forget(self, id)
  return inspect.by_id(self, id, "marker", changes.forget)
end

---@param self jobq.Queue
---@param filter? {name?: string, error?: string}
function methods.retry_dead(self, filter)
  return changes.retry_dead(self._partitions, check.options(filter, FILTER))
end

---@param self jobq.Queue
---@param id string|integer
function methods.delete(self, id)
  return inspect.by_id(self, id, "dead or kept job", changes.delete)
end

---@param self jobq.Queue
---@param id string|integer
function methods.promote(self, id)
  return inspect.by_id(self, id, "job", changes.promote)
end

---@param self jobq.Queue
---@param filter? {name?: string, error?: string}
function methods.promote_all(self, filter)
  return changes.promote_all(self._partitions, check.options(filter, FILTER))
end

---@param self jobq.Queue
function methods.destroy(self)
  return destroy(self._partitions)
end

---@param queue jobq.Queue
---@param state string
---@param progress? fun(count: integer)
function control.purge(queue, state, progress)
  return changes.purge(queue._partitions, check.value(state, PURGEABLE, "the state"), progress)
end

---@param self jobq.Queue
---@param state string
function methods.purge(self, state)
  return control.purge(self, state)
end

return control
