-- Reading jobs by their ids.
local batch = require("jobq.storage.batch")
local by_id = require("jobq.queue.by_id")
local check = require("jobq.util.check")
local core = require("jobq.core")
local locate = require("jobq.storage.locate")
local record = require("jobq.queue.record")

local methods = {}

local PER_ROUND_TRIP = 500

---@param partitions jobq.Partitions
---@param id string
---@return jobq.Record|false|nil job false if there is none
---@return string? message
---@return string? code
local function read_one(partitions, id)
  local reply, message, code = partitions:call({ script = "get", words = { id }, id = id })
  return reply and record.new(reply), message, code
end

---@param self jobq.Queue
---@param id string|integer
function methods.get(self, id)
  return by_id.run(self, id, "job", read_one)
end

---@param replies (table|false)[] of the partitions that may have one id
---@return jobq.Record|false
local function newest(replies)
  local found = false ---@type jobq.Record|false
  for _, reply in ipairs(replies) do
    local job = reply and record.new(reply)
    if job and (not found or (job.enqueued_at or 0) > (found.enqueued_at or 0)) then
      found = job
    end
  end
  return found
end

---@param partitions jobq.Partitions
---@param ids string[]
local function read_many(partitions, ids)
  local is_scattered
  return batch(partitions.router, {
    count = #ids,
    size = PER_ROUND_TRIP,
    queue = partitions,
    stop_at_failure = true,
    prepare = function()
      local message, code
      is_scattered, message, code = locate.is_scattered(partitions)
      return is_scattered, message, code
    end,
    requests = function(i)
      local requests = {}
      for position, partition in ipairs(is_scattered and partitions.list or { partitions:of(ids[i]) }) do
        requests[position] = partition:request("get", { ids[i] })
      end
      return requests
    end,
    read = function(_, replies)
      return newest(replies)
    end,
    alone = function(i)
      return read_one(partitions, ids[i])
    end,
  })
end

---@param self jobq.Queue
---@param given (string|integer)[]
function methods.get_many(self, given)
  local ids = {}
  for _ in pairs(check.value(given, check.table, "the list of ids")) do
    local position = #ids + 1
    if given[position] == nil then
      check.misuse("the ids must be a list without holes")
    end
    local id, message, code = core.check_id(given[position])
    if not id then
      return nil, ("id %d: %s"):format(position, message), code
    end
    ids[position] = id
  end
  local results, message, code = read_many(self._partitions, ids)
  if not results then
    return nil, message, code
  end
  local records = {}
  for i, result in ipairs(results) do
    records[i] = result.value
  end
  return records
end

return { methods = methods }
