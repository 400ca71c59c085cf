-- Looking at a queue.
local check = require("jobq.util.check")
local core = require("jobq.core")
local log = require("jobq.util.log")
local record = require("jobq.storage.record")

local inspect = { methods = {} }
local methods = inspect.methods

inspect.STATES = { "waiting", "delayed", "running", "dead", "done", "expired", "cancelled" }
inspect.TOTALS = { "queued", "duplicates", "done", "retried", "died", "expired", "cancelled", "superseded", "lost" }

local STATE = check.one_of((table.unpack or unpack)(inspect.STATES))
local PAGE = { cursor = check.string, limit = check.whole(1, 1000) }

---@param queue jobq.Queue
---@param what string
---@param id string
---@return nil
---@return string message
---@return "not_found"
function inspect.not_found(queue, what, id)
  return nil, ("queue '%s' has no %s '%s'"):format(queue.name, what, log.printable(id)), "not_found"
end

--- Calls a script with an id as the caller gave it.
---@param queue jobq.Queue
---@param given any
---@param kind "request"|"change"
---@param script string
---@return any reply
---@return string id_or_message
---@return string? code
function inspect.by_id(queue, given, kind, script)
  local id, message, code = core.check_id(given)
  local reply
  if id then
    reply, message, code = queue._partitions:call(id, function(partition)
      return partition[kind](partition, script, { id })
    end)
  end
  return reply, code and message or id, code
end

---@param self jobq.Queue
---@param id string|integer
function methods.get(self, id)
  local reply, said, code = inspect.by_id(self, id, "request", "get")
  if code then
    return nil, said, code
  elseif not reply then
    return inspect.not_found(self, "job", said)
  end
  return record.new(reply)
end

--- q:stats, and beside it the histograms' fields summed over the partitions.
---@param queue jobq.Queue
---@return table? stats
---@return table<string, number>|string? timings_or_message
---@return string? code
function inspect.measure(queue)
  local replies, message, code = queue._partitions:each("stats")
  if not replies then
    return nil, message, code
  end
  local stats, timings = { paused = false, oldest_age = 0, workers = 0, totals = {} }, {}
  for _, reply in ipairs(replies) do
    local meta = record.fields(reply[7])
    for i, state in ipairs({ "waiting", "delayed", "running", "dead" }) do
      stats[state] = (stats[state] or 0) + reply[i]
    end
    stats.oldest_age = math.max(stats.oldest_age, reply[5] / 1e6)
    stats.workers = math.max(stats.workers, reply[6])
    stats.paused = stats.paused or (meta.settings or ""):find("paused=") ~= nil
    for _, total in ipairs(inspect.TOTALS) do
      stats.totals[total] = (stats.totals[total] or 0) + (tonumber(meta[total]) or 0)
    end
    for field, count in pairs(record.fields(reply[8])) do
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

--- Fills a page from the partitions in turn. A cursor is "PARTITION:" and that partition's own cursor.
---@param partitions jobq.Partitions
---@param state string
---@param cursor string
---@param limit integer
---@param deadline number
local function read_page(partitions, state, cursor, limit, deadline)
  local list, records = partitions.list, {}
  local first, position = cursor:match("^(%d+):(.*)$")
  for i = tonumber(first) + 1, math.max(#list, tonumber(first) + 1) do
    -- A partition that is not known yet is asked of the first, which says so if there are more.
    local partition = list[i] or list[1]
    local reply, message, code =
      partitions.router:call(partition:request("list", { state, position, limit - #records }), deadline)
    if not reply then
      return partition, nil, message, code
    end
    for _, entry in ipairs(list[i] and reply[1] or {}) do
      records[#records + 1] = record.new(entry)
    end
    if list[i] and reply[2] ~= "" then
      return partition, records, nil, nil, (i - 1) .. ":" .. reply[2]
    elseif #records >= limit and list[i + 1] then
      return partition, records, nil, nil, i .. ":0:0"
    end
    position = "0:0"
  end
  return list[1], records
end

---@param self jobq.Queue
---@param state string
---@param options? {cursor?: string, limit?: integer}
function methods.list(self, state, options)
  check.value(state, STATE, "the state")
  local page = check.options(options, PAGE)
  local cursor = page.cursor or "0:0:0"
  if not cursor:find("^%d%d?%d?:%d+:%d%d?%d?%d?%d?%d?%d?%d?%d?%d?$") or #cursor > 32 then
    return nil, "the cursor is not one that list returned", "invalid"
  end
  local records, message, code, following = self._partitions:settle("read", function(deadline)
    return read_page(self._partitions, state, cursor, math.floor(page.limit or 100), deadline)
  end)
  if not records then
    return nil, message, code
  end
  return records, following
end

return inspect
