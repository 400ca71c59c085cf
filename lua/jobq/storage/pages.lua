-- One page of a walk that the caller continues with a cursor: from the partitions in turn, or merged from them all.
local cursor = require("jobq.storage.cursor")
local positions = require("jobq.protocol.positions")

local pages = {}

local MAX_BYTES = 4 * 2 ^ 20

---@alias jobq.EntryPage {entries: any[], cursor?: string}

--- The script replies with {entries, the next position or ""}.
---@class jobq.PlainListing
---@field script string
---@field words fun(position: string, count: integer): table
---@field group? string only this group's partition is read

---@param partitions jobq.Partitions
---@param listing jobq.PlainListing
---@param start jobq.Place
---@param limit integer
---@return jobq.EntryPage? page
---@return string? message
---@return string? code
function pages.in_turn(partitions, listing, start, limit)
  local call = { script = listing.script, group = listing.group, deadline = partitions.router:deadline() }
  local entries = {}
  local index, position = start.part, start.position
  repeat
    call.position = index + 1
    call.words = listing.words(position, limit - #entries)
    local reply, message, code = partitions:call(call)
    if not reply then
      return nil, message, code
    end
    local count = listing.group and 1 or #partitions.list
    if index >= count then -- The cursor names a partition that the queue does not have.
      return { entries = entries }
    end
    table.move(reply[1], 1, #reply[1], #entries + 1, entries)
    position = reply[2]
    if position == "" then
      index = index + 1
    end
    if index == count then
      return { entries = entries }
    end
  until position ~= "" or #entries >= limit
  return { entries = entries, cursor = cursor.write(index, position) }
end

--- A place in an order. One without an entry is where a partition's reply ended, so nothing is known beyond it.
---@alias jobq.Row {position: string, score: number, member: string, entry?: any, bytes?: integer}

--- A position in its order means the same on each partition, so one cursor serves them all.
---@class jobq.SortedListing
---@field script string
---@field words fun(position: string, count: integer): table
---@field rows fun(reply: table): jobq.Row[]
---@field descending? boolean
---@field rounds integer how often the partitions may be asked for one page

---@param a jobq.Row
---@param b jobq.Row
---@return boolean
local function is_after(a, b)
  return positions.is_before(b, a)
end

---@param listing jobq.SortedListing
---@param replies table[]
---@return jobq.Row[]
local function merge(listing, replies)
  local all = {}
  for _, reply in ipairs(replies) do
    local rows = listing.rows(reply)
    table.move(rows, 1, #rows, #all + 1, all)
  end
  table.sort(all, listing.descending and is_after or positions.is_before)
  return all
end

---@param partitions jobq.Partitions
---@param listing jobq.SortedListing
---@param start jobq.Place
---@param limit integer
---@return jobq.EntryPage? page
---@return string? message
---@return string? code
function pages.merged(partitions, listing, start, limit)
  local entries, bytes = {}, 0
  local position = start.position
  local function has_room()
    return #entries < limit and bytes < MAX_BYTES
  end
  for _ = 1, listing.rounds do
    local replies, message, code =
      partitions:each({ script = listing.script, words = listing.words(position, limit - #entries) })
    if not replies then
      return nil, message, code
    end
    local first_left
    for _, row in ipairs(merge(listing, replies)) do
      if not (row.entry and has_room()) then
        first_left = row
        break
      end
      entries[#entries + 1] = row.entry
      bytes = bytes + (row.bytes or 0)
    end
    if not first_left then
      return { entries = entries }
    end
    position = first_left.position
    if not has_room() then
      break
    end
  end
  return { entries = entries, cursor = cursor.write(0, position) }
end

return pages
