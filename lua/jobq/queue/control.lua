-- Acting on jobs that are in a queue.
local Relay = require("jobq.queue.relay")
local by_id = require("jobq.queue.by_id")
local check = require("jobq.util.check")
local log = require("jobq.util.log")

local control = { methods = {} }
local methods = control.methods

local PURGEABLE = check.one_of("waiting", "delayed", "blocked", "dead")
local FILTER = { name = check.string, error = check.string }

--- Calls a script on the job of one id, and delivers the messages that this leaves for its parent or children.
---@param queue jobq.Queue
---@param given any
---@param what string what would be missing
---@param call jobq.Call without its id and words
local function change_job(queue, given, what, call)
  return by_id.run(queue, given, what, function(partitions, id)
    call.id = id
    call.words = { id }
    call.asked = {}
    local reply, message, code = partitions:call(call)
    -- Only one partition's reply is returned, so any of the others may have messages too.
    if reply == "posted" or reply == "ok" and call.asked[2] then
      for _, partition in ipairs(call.asked) do
        Relay.drain(partitions.router, partition)
      end
    elseif reply == "conflict" then
      return nil, ("the job '%s' has a live copy"):format(log.printable(id)), "conflict"
    end
    return reply and reply ~= "not_found", message, code
  end)
end

---@param self jobq.Queue
---@param id string|integer
function methods.cancel(self, id)
  return change_job(self, id, "live job", { script = "cancel", receipt = true, on_all = true })
end

---@param self jobq.Queue
---@param id string|integer
function methods.retry(self, id)
  return change_job(self, id, "dead job", { script = "retry", receipt = true })
end

---@param self jobq.Queue
---@param id string|integer
function methods.forget(self, id)
  return change_job(self, id, "marker", { script = "forget", on_all = true })
end

---@param self jobq.Queue
---@param id string|integer
function methods.delete(self, id)
  return change_job(self, id, "dead or kept job", { script = "delete", receipt = true, on_all = true })
end

---@param self jobq.Queue
---@param given string|integer
function methods.promote(self, given)
  return by_id.run(self, given, "job", function(partitions, id)
    local reply, message, code = partitions:call({ script = "promote", words = { id }, id = id, receipt = true })
    if type(reply) == "string" and reply ~= "not_found" then
      return nil, ("the job '%s' is %s, not delayed"):format(log.printable(id), reply), "conflict"
    end
    return reply and reply ~= "not_found", message, code
  end)
end

--- Walks with a script that changes a bounded number of jobs at each call, and counts them.
---@param partitions jobq.Partitions
---@param call jobq.Call
---@param progress? fun(count: integer)
---@return integer? count
---@return string? message
---@return string? code
local function change_many(partitions, call, progress)
  local count = 0
  local has_posted = false
  call.receipt = true
  local ok, message, code = partitions:walk(call, function(reply, position)
    count = count + reply[1]
    has_posted = has_posted or reply[3] == "posted"
    if has_posted and reply[2] == "" then
      local partition = call.group and partitions:of_group(call.group) or partitions.list[position]
      Relay.drain(partitions.router, partition or partitions.list[1])
    end
    if progress then
      progress(count)
    end
    return true
  end)
  if not ok then
    return nil, message, code
  end
  return count
end

---@param filter? {name?: string, error?: string}
---@return string[]
local function filter_words(filter)
  local only = check.options(filter, FILTER)
  return { only.name and "=" .. only.name or "", only.error and "=" .. only.error or "" }
end

---@param self {_partitions: jobq.Partitions}
---@param filter? {name?: string, error?: string}
function methods.retry_dead(self, filter)
  return change_many(self._partitions, { script = "retry_dead", words = filter_words(filter) })
end

---@param self {_partitions: jobq.Partitions}
---@param filter? {name?: string, error?: string}
function methods.promote_all(self, filter)
  return change_many(self._partitions, { script = "promote_all", words = filter_words(filter) })
end

--- Removes the jobs in one state: all of them, or one group's.
---@param partitions jobq.Partitions
---@param state string
---@param group? string
---@param progress? fun(count: integer)
function control.purge(partitions, state, group, progress)
  check.value(state, PURGEABLE, "the state")
  local call = { script = group and "purge_group" or "purge", words = { state, group }, group = group }
  return change_many(partitions, call, progress)
end

---@param self jobq.Queue
---@param state string
function methods.purge(self, state)
  return control.purge(self._partitions, state)
end

return control
