-- Looking at a queue.
local check = require("jobq.util.check")
local core = require("jobq.core")
local get_many = require("jobq.storage.get_many")
local log = require("jobq.util.log")
local reads = require("jobq.storage.reads")

local inspect = { methods = {} }
local methods = inspect.methods

inspect.STATES = { "waiting", "delayed", "blocked", "running", "dead", "done", "expired", "cancelled" }
inspect.TOTALS = { "queued", "duplicates", "done", "retried", "died", "expired", "cancelled", "superseded", "lost" }

local STATE = check.one_of((table.unpack or unpack)(inspect.STATES))
inspect.PAGE = { cursor = check.string, limit = check.whole(1, 1000) }

---@param queue jobq.Queue
---@param what string
---@param id string
---@return nil
---@return string message
---@return "not_found"
function inspect.not_found(queue, what, id)
  return nil, ("queue '%s' has no %s '%s'"):format(queue.name, what, log.printable(id)), "not_found"
end

--- Calls a function of storage/ with an id as the caller gave it. That function returns false if it finds nothing.
---@param queue jobq.Queue
---@param given any
---@param what string what would be missing
---@param call fun(partitions: jobq.Partitions, id: string): any, string?, string?
function inspect.by_id(queue, given, what, call)
  local id, message, code = core.check_id(given)
  local result
  if id then
    result, message, code = call(queue._partitions, id)
  end
  if code then
    return nil, message, code
  elseif not result then
    return inspect.not_found(queue, what, id)
  end
  return result
end

---@param self jobq.Queue
---@param id string|integer
function methods.get(self, id)
  return inspect.by_id(self, id, "job", reads.job)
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
  return get_many(self._partitions, ids)
end

---@param queue jobq.Queue
function inspect.unhandled(queue)
  return reads.unhandled(queue._partitions)
end

--- q:stats, and beside it the histograms' fields summed over the partitions.
---@param queue {_partitions: jobq.Partitions}
---@return table? stats
---@return table<string, number>|string? timings_or_message
---@return string? code
function inspect.measure(queue)
  local parts, message, code = reads.stats(queue._partitions)
  if not parts then
    return nil, message, code
  end
  local stats, timings = { paused = false, oldest_age = 0, workers = 0, groups = 0, totals = {} }, {}
  for _, part in ipairs(parts) do
    for state, count in pairs(part.depths) do
      stats[state] = (stats[state] or 0) + count
    end
    stats.oldest_age = math.max(stats.oldest_age, part.oldest_age)
    stats.groups = stats.groups + part.groups
    stats.workers = math.max(stats.workers, part.workers)
    stats.paused = stats.paused or (part.meta.settings or ""):find("paused=") ~= nil
    for _, total in ipairs(inspect.TOTALS) do
      stats.totals[total] = (stats.totals[total] or 0) + (tonumber(part.meta[total]) or 0)
    end
    for field, count in pairs(part.timings) do
      timings[field] = (timings[field] or 0) + (tonumber(count) or 0)
    end
  end
  return stats, timings
end

---@param self jobq.Queue
function methods.stats(self)
  local stats, message, code = inspect.measure(self)
  if not stats then
    return nil, message, code
  end
  return stats
end

---@param self jobq.Queue
---@param state string
---@param options? {cursor?: string, limit?: integer}
function methods.list(self, state, options)
  check.value(state, STATE, "the state")
  local page = check.options(options, inspect.PAGE)
  local found, message, code = reads.page(self._partitions, state, page.cursor, math.floor(page.limit or 100))
  if not found then
    return nil, message, code
  end
  return found.jobs, found.cursor
end

return inspect
