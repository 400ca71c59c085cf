-- The jobs that have one tag, in all of a client's queues.
local Relay = require("jobq.queue.relay")
local check = require("jobq.util.check")
local core = require("jobq.core")
local key_names = require("jobq.protocol.keys")
local list = require("jobq.queue.list")
local pages = require("jobq.storage.pages")
local record = require("jobq.queue.record")
local survey = require("jobq.storage.survey")

local CURSOR = "^([%w_.:-]+)/(%d%d?%d?):([%w_.:-]*)$"
local POSITION = "^%d+:1:[%w_.-]*$"
local MAX_CURSOR_BYTES = 8192

---@class jobq.Tagged
---@field tag string|integer
---@field _client jobq.Client
local Tagged = {}
Tagged.__index = Tagged

local methods = {}

--- Returns the queues that may have the tag, from one name on.
---@param self jobq.Tagged
---@param tag string
---@param first string
---@return jobq.Partitions[]? queues
---@return string? message
---@return string? code
local function find_queues(self, tag, first)
  local names, message, code = self._client:queues()
  if not names then
    return nil, message, code
  end
  local queues = {}
  for _, name in ipairs(names) do
    queues[#queues + 1] = name >= first and self._client:queue(name)._partitions or nil
  end
  local function needs(keys)
    return { key_names.tag(keys.base, tag), key_names.tag(keys.base, tag, true) }
  end
  return survey.worth_asking(queues, { script = "list_tagged", needs = needs })
end

---@param text? string
---@return {queue: string, part: integer, position: string}?
local function read_cursor(text)
  if not text then
    return { queue = "", part = 0, position = "" }
  end
  local queue, part, position = text:match(CURSOR)
  local is_valid = queue and #text <= MAX_CURSOR_BYTES and (position == "" or position:find(POSITION))
  return is_valid and { queue = queue, part = tonumber(part), position = position } or nil
end

--- One page, in the order of the queues' names.
---@param self jobq.Tagged
---@param options? {cursor?: string, limit?: integer}
---@return jobq.Record[]? records
---@return string? cursor_or_message
---@return string? code
function methods.list(self, options)
  local given, limit = list.options(options)
  local start, queues = read_cursor(given), nil
  local tag, message, code = core.check_id(self.tag, "tag")
  if not start then
    return nil, "the cursor is not one that list returned", "invalid"
  elseif tag then
    queues, message, code = find_queues(self, tag, start.queue)
  end
  if not queues then
    return nil, message, code
  end
  local records, listing = {}, { script = "list_tagged" }
  function listing.words(position, count)
    return { position, tag, count }
  end
  for _, partitions in ipairs(queues) do
    if #records == limit then
      return records, partitions.name .. "/0:"
    end
    local page
    local from = partitions.name == start.queue and start or { part = 0, position = "" }
    page, message, code = pages.in_turn(partitions, listing, from, limit - #records)
    if not page then
      return nil, message, code
    end
    for _, entry in ipairs(page.entries) do
      table.insert(records, record.new(entry))
      records[#records].queue = partitions.name
    end
    if page.cursor then
      return records, partitions.name .. "/" .. page.cursor
    end
  end
  return records
end

--- Cancels the tag's jobs that have at most so many ancestors, in each queue that has any.
---@param self jobq.Tagged
---@param tag string
---@param ancestors integer
---@param progress {count: integer, posted: table<jobq.Partition, true>, fewest?: integer} `fewest` is the fewest
--- ancestors of a job that was left
---@return true? ok
---@return string? message
---@return string? code
local function cancel_in_each(self, tag, ancestors, progress)
  local queues, message, code = find_queues(self, tag, "")
  for _, partitions in ipairs(queues or {}) do
    local ok
    ok, message, code = partitions:walk(
      { script = "cancel_tagged", words = { tag, ancestors }, receipt = true },
      function(reply, position)
        progress.count = progress.count + reply[1]
        progress.fewest = reply[4] and math.min(reply[4], progress.fewest or reply[4]) or progress.fewest
        if reply[3] == "posted" then
          progress.posted[partitions.list[position] or partitions.list[1]] = true
        end
        return true
      end
    )
    if not ok then
      return nil,
        ("stopped after %d of the jobs, in queue '%s': %s"):format(progress.count, partitions.name, message),
        code
    end
  end
  return queues and true, message, code
end

--- Parents come before their children, so that none of them sees a child fail, and goes on. Their messages are
--- delivered last, so that their children are counted.
---@param self jobq.Tagged
---@return integer? count
---@return string? message
---@return string? code
function methods.cancel(self)
  local progress = { count = 0, posted = {}, fewest = 0 }
  local tag, message, code = core.check_id(self.tag, "tag")
  local ok = tag
  while ok and progress.fewest do
    local ancestors = progress.fewest
    progress.fewest = nil
    ok, message, code = cancel_in_each(self, tag, ancestors, progress)
  end
  if not ok then
    return nil, message, code
  end
  for partition in pairs(progress.posted) do
    Relay.drain(self._client._router, partition)
  end
  return progress.count
end

check.methods(Tagged, methods)

---@param client jobq.Client
---@param tag string|integer
---@return jobq.Tagged
return function(client, tag)
  return setmetatable({ tag = tag, _client = client }, Tagged)
end
