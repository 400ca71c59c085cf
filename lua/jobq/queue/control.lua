-- Acting on jobs that are in a queue.
local check = require("jobq.util.check")
local inspect = require("jobq.queue.inspect")
local log = require("jobq.util.log")

local control = { methods = {} }
local methods = control.methods

local PURGEABLE = check.one_of("waiting", "delayed", "dead")
local FILTER = { name = check.string, error = check.string }

---@param queue jobq.Queue
---@param what string
---@param reply any
---@param said string the id, or a message
---@param code? string
---@return true?
---@return string? message
---@return string? code
local function answer(queue, what, reply, said, code)
  if code then
    return nil, said, code
  elseif reply == "not_found" then
    return inspect.not_found(queue, what, said)
  elseif reply == "conflict" then
    return nil, ("the job '%s' has a live copy"):format(log.printable(said)), "conflict"
  end
  return true
end

---@param self jobq.Queue
---@param id string|integer
function methods.cancel(self, id)
  return answer(self, "live job", inspect.by_id(self, id, "change", "cancel"))
end

---@param self jobq.Queue
---@param id string|integer
function methods.retry(self, id)
  return answer(self, "dead job", inspect.by_id(self, id, "change", "retry"))
end

---@param self jobq.Queue
---@param id string|integer
function methods.forget(self, id)
  return answer(self, "marker", inspect.by_id(self, id, "request", "forget"))
end

--- Runs a script's bounded steps to their end on every partition. Each step has a deadline of its own.
---@param queue jobq.Queue
---@param script string
---@param words string[] after the cursor
---@param progress? fun(count: integer)
---@return integer? count
---@return string? message
---@return string? code
local function sweep(queue, script, words, progress)
  local partitions, count, i, cursor = queue._partitions, 0, 1, ""
  while partitions.list[i] do
    local reply, message, code = partitions:settle("read", function(deadline)
      local partition = partitions.list[i] or partitions.list[1]
      return partition, partitions.router:call(partition:change(script, { cursor, words[1], words[2] }), deadline)
    end)
    if not reply then
      return nil, message, code
    end
    count, cursor = count + reply[1], reply[2]
    i = cursor == "" and i + 1 or i
    if progress then
      progress(count)
    end
  end
  return count
end

---@param self jobq.Queue
---@param filter? {name?: string, error?: string}
function methods.retry_dead(self, filter)
  local only = check.options(filter, FILTER)
  return sweep(self, "retry_dead", { only.name and "=" .. only.name or "", only.error and "=" .. only.error or "" })
end

---@param queue jobq.Queue
---@param state string
---@param progress? fun(count: integer)
function control.purge(queue, state, progress)
  return sweep(queue, "purge", { check.value(state, PURGEABLE, "the state") }, progress)
end

---@param self jobq.Queue
---@param state string
function methods.purge(self, state)
  return control.purge(self, state)
end

return control
