-- A page of a state whose jobs are ordered by a time, merged from several partitions. A position in that order means
-- the same on each of them, so one cursor serves them all.
local positions = require("jobq.protocol.positions")

local merged_page = {}

--- For each such state, whether the latest time comes first.
merged_page.DESCENDING =
  { delayed = false, blocked = false, dead = true, done = true, expired = true, cancelled = true }

local MAX_ROUNDS, MAX_BYTES = 8, 4 * 2 ^ 20
local SPARE = 4 -- Each partition is asked for this many more jobs than twice its share.

--- Reads a cursor of src/scripts/read/list.lua, whose position lib/paging.lua has written.
---@param cursor string
---@param reply? table the record of the job there
---@return {cursor: string, score: number, member: string, reply?: table}
local function place_of(cursor, reply)
  local time, id = cursor:match("([^:]*):([^:]*)$")
  local score = tonumber(positions.unescape(time)) or 0
  return { cursor = cursor, score = score, member = positions.unescape(id), reply = reply }
end

--- Returns what each partition has from a cursor on, in order. A place without a record is where one's page ended.
---@param partitions jobq.Partitions
---@param state string
---@param cursor string
---@param count integer
local function read_places(partitions, state, cursor, count)
  local share = math.min(count, math.ceil(2 * count / #partitions.list) + SPARE)
  local replies, message, code = partitions:each("list", { state, cursor, share, "", "places" })
  local places = {}
  for _, reply in ipairs(replies or {}) do
    for i, record in ipairs(reply[1]) do
      places[#places + 1] = place_of(reply[3][i], record)
    end
    places[#places + 1] = reply[2] ~= "" and place_of(reply[2]) or nil
  end
  table.sort(places, merged_page.DESCENDING[state] and function(a, b)
    return positions.is_before(b, a)
  end or positions.is_before)
  return replies and places, message, code
end

---@param partitions jobq.Partitions
---@param state string
---@param cursor string "" at the start
---@param limit integer
---@param to_record fun(reply: table): jobq.Record
---@return {jobs: jobq.Record[], cursor?: string}?
---@return string? message
---@return string? code
function merged_page.read(partitions, state, cursor, limit, to_record)
  local records, bytes = {}, 0
  for _ = 1, MAX_ROUNDS do
    local places, message, code = read_places(partitions, state, cursor, limit - #records)
    if not places then
      return nil, message, code
    end
    local taken = 0
    while places[taken + 1] and places[taken + 1].reply and #records < limit and bytes < MAX_BYTES do
      taken = taken + 1
      records[#records + 1] = to_record(places[taken].reply)
      for _, text in ipairs(places[taken].reply[3]) do
        bytes = bytes + #text
      end
    end
    if not places[taken + 1] then
      return { jobs = records }
    end
    cursor = places[taken + 1].cursor
    if #records == limit or bytes >= MAX_BYTES then
      break
    end
  end
  return { jobs = records, cursor = "0:" .. cursor }
end

return merged_page
