-- Listing the jobs of a queue or a group, a page at a time.
local check = require("jobq.util.check")
local cursor = require("jobq.storage.cursor")
local pages = require("jobq.storage.pages")
local positions = require("jobq.protocol.positions")
local record = require("jobq.queue.record")

local list = { methods = {} }

list.STATES = { "waiting", "delayed", "blocked", "running", "dead", "done", "expired", "cancelled" }
list.REASONS =
  { "scheduled", "debounce", "backoff", "later", "unhandled", "sleep", "children", "signal", "limiter", "suspect" }

local STATE = check.one_of((table.unpack or unpack)(list.STATES))
local OPTIONS = { cursor = check.string, limit = check.whole(1, 1000) }
local QUEUE_CURSOR = { method = "list", first_part = 0, last_part = 999, position = "^%d+:%d%d?:[%w_.:-]*$" }
local GROUP_CURSOR = { method = "list", first_part = 0, last_part = 0, position = "^%d+:%d:[%w_.:-]*$" }
--- For each state whose jobs are ordered by a time, whether the latest comes first.
local DESCENDING = { delayed = false, blocked = false, dead = true, done = true, expired = true, cancelled = true }
local MAX_ROUNDS = 8
local SPARE = 4 -- In a merge, each partition is asked for this many more jobs than twice its share.

--- Checks the options that every method with pages takes.
---@param options? {cursor?: string, limit?: integer}
---@return string? cursor
---@return integer limit
function list.options(options)
  local given = check.options(options, OPTIONS)
  return given.cursor, math.floor(given.limit or 100)
end

---@param position string which ends with a job's time and id
---@param entry? table the record of the job there
---@return jobq.Row
local function to_row(position, entry)
  local time, id = position:match("([^:]*):([^:]*)$")
  local bytes = 0
  for _, text in ipairs(entry and entry[3] or {}) do
    bytes = bytes + #text
  end
  local score = tonumber(positions.unescape(time)) or 0
  return { position = position, score = score, member = positions.unescape(id), entry = entry, bytes = bytes }
end

---@param reply table
---@return jobq.Row[]
local function to_rows(reply)
  local rows = {}
  for i, entry in ipairs(reply[1]) do
    rows[i] = to_row(reply[3][i], entry)
  end
  if reply[2] ~= "" then
    rows[#rows + 1] = to_row(reply[2])
  end
  return rows
end

---@class jobq.ListQuery
---@field state string for a group, "waiting", "delayed", "blocked", or "all" of those
---@field group? string
---@field cursor? string
---@field limit integer
---@field to_record? fun(reply: table): jobq.Record

---@param partitions jobq.Partitions
---@param query jobq.ListQuery
---@param start jobq.Place
---@return jobq.EntryPage? page
---@return string? message
---@return string? code
local function read(partitions, query, start)
  local is_sorted = not query.group and DESCENDING[query.state] ~= nil
  if not (is_sorted and partitions.list[2]) then
    local function words(position, count)
      return { query.state, position, count, query.group }
    end
    local listing = { script = query.group and "list_group" or "list", words = words, group = query.group }
    local page, message, code = pages.in_turn(partitions, listing, start, query.limit)
    local needs_merge = page and is_sorted and partitions.list[2] -- The call may have learned of more partitions.
    if not needs_merge then
      return page, message, code
    end
  end
  return pages.merged(partitions, {
    script = "list",
    words = function(position, count)
      local share = math.min(count, math.ceil(2 * count / #partitions.list) + SPARE)
      return { query.state, position, share, "places" }
    end,
    rows = to_rows,
    descending = DESCENDING[query.state],
    rounds = MAX_ROUNDS,
  }, start, query.limit)
end

---@param partitions jobq.Partitions
---@param query jobq.ListQuery
---@return any[]? jobs
---@return string? cursor_or_message
---@return string? code
function list.page(partitions, query)
  local start, message, code = cursor.read(query.cursor, query.group and GROUP_CURSOR or QUEUE_CURSOR)
  if not start then
    return nil, message, code
  end
  local page
  page, message, code = read(partitions, query, start)
  if not page then
    return nil, message, code
  end
  local to_record = query.to_record or record.new
  local jobs = {}
  for i, entry in ipairs(page.entries) do
    jobs[i] = to_record(entry)
  end
  return jobs, page.cursor
end

---@param self jobq.Queue
---@param state string
---@param options? {cursor?: string, limit?: integer}
function list.methods.list(self, state, options)
  check.value(state, STATE, "the state")
  local from, limit = list.options(options)
  return list.page(self._partitions, { state = state, cursor = from, limit = limit })
end

return list
