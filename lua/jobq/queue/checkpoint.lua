-- Reading what a job has stored under one key.
local Partition = require("jobq.storage.partition")
local awaited = require("jobq.queue.awaited")
local by_id = require("jobq.queue.by_id")
local check = require("jobq.util.check")
local core = require("jobq.core")
local job_fields = require("jobq.queue.job_fields")
local log = require("jobq.util.log")
local protocol = require("jobq.protocol.workflow")

local KIND = protocol.KIND

--- One entry, and where its job is.
---@alias jobq.FoundEntry {router: jobq.Router, token: string, number: integer, value: string, address: string}

---@type table<string, fun(entry: jobq.FoundEntry): any, string?, string?>
local READERS = {}

READERS[KIND.step] = function(entry)
  if entry.value == "" then
    return core.null
  end
  return (core.unpack(entry.value))
end

READERS[KIND.sleep] = function()
  return true
end

READERS[KIND.receive] = function(entry)
  local state = core.unpack(entry.value) ---@type jobq.Receive
  if not state.final then
    return nil, "has had no signal yet", "conflict"
  elseif not state.heard then
    return nil, "has had no signal before its timeout", "timeout"
  end
  return core.unpack(state.heard.value), state.heard.name
end

READERS[KIND.undo] = function(entry)
  local undo = core.unpack(entry.value) ---@type jobq.StoredUndo
  local job = job_fields.decode(undo.words)
  job.queue = undo.queue
  job.failures = nil
  return job
end

READERS[KIND.await] = function(entry)
  local state = core.unpack(entry.value) ---@type jobq.Await
  if not protocol.is_over(state) then
    return nil, "has children that have not ended", "conflict"
  end
  local partition = Partition.at(entry.router.config, entry.address)
  local function recall(...)
    local reply, message, code = entry.router:call(partition:request("recall", { entry.token, ... }))
    if reply == false or code == "schema" then
      return nil, "is gone", "not_found"
    end
    return reply, message, code
  end
  local ended
  local shape, message, code = awaited.read_shape(recall, entry.number, state)
  if shape then
    ended, message, code = awaited.read(recall, entry.number, state)
  end
  if not (shape and ended) then
    return nil, message, code
  end
  return (awaited.by_key(ended, shape.keys))
end

---@param self jobq.Queue
---@param given string|integer
---@param key string
---@return any value
---@return string? name_or_message
---@return string? code
local function checkpoint(self, given, key)
  check.value(key, check.string, "the key")
  local reply, message, code = by_id.run(self, given, "job", function(partitions, id)
    local found, problem, why = partitions:call({ script = "checkpoint", words = { id, key }, id = id })
    return found ~= "not_found" and found, problem, why
  end)
  if not reply then
    return nil, message, code
  end
  local subject = ("the job '%s'"):format(log.printable(core.check_id(given)))
  if reply == "no_key" then
    return nil, ("%s has stored nothing under the key '%s'"):format(subject, log.printable(key)), "not_found"
  end
  local entry = { token = reply[1], number = reply[2], value = reply[4], address = reply[5] }
  entry.router = self._partitions.router
  local value
  value, message, code = READERS[reply[3]](entry)
  if code then
    return nil, ("%s '%s' of %s: %s"):format(protocol.KIND_NAMES[reply[3]], log.printable(key), subject, message), code
  elseif message then
    return value, message
  end
  return value
end

return { methods = { checkpoint = checkpoint } }
