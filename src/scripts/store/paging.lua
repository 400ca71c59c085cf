-- The one way to go through a structure in bounded calls. A position names the item at which the next call starts, by
-- what that item holds, so that it stays right while others come and go, and among equal scores.
local numbers = require("store.numbers")
local positions = require("jobq.protocol.positions")

local paging = {}

local CHUNK = 32

---@class jobq.script.Item
---@field position fun(): string
---@field job fun(): jobq.script.Job?, number? also the extra work that it took, in items
---@field member? string of a sorted set
---@field score? number

--- Gives the items from a position on. The position "" is the start.
---@alias jobq.script.Source fun(call: jobq.script.Call, position: string): fun(): jobq.script.Item?

---@alias jobq.script.Finder fun(call: jobq.script.Call, member: string): jobq.script.Job?

---@class jobq.script.Range
---@field sets table<string, jobq.script.Finder> by key
---@field above? string only higher scores count
---@field up_to string
---@field skipped? number so many of the lowest members do not count
---@field descending? boolean

---@alias jobq.script.Member {score: number, member: string, key?: string}

--- Counts the members that come before a place, whether or not its own member is still there.
---@param key string
---@param place jobq.script.Member
---@return number
local function count_before(key, place)
  local score = numbers.score(place.score)
  local low = redis.call("ZCOUNT", key, "-inf", "(" .. score)
  local high = redis.call("ZCOUNT", key, "-inf", score)
  while low < high do
    local middle = math.floor((low + high) / 2)
    if positions.is_before({ score = place.score, member = redis.call("ZRANGE", key, middle, middle)[1] }, place) then
      low = middle + 1
    else
      high = middle
    end
  end
  return low
end

--- Returns the position of a sorted set's member.
---@param score string
---@param member string
---@return string
function paging.position(score, member)
  return positions.escape(score) .. ":" .. positions.escape(member)
end

---@param position string
---@return jobq.script.Member? place nil at the start
local function place_of(position)
  local written, member = position:match("^([^:]+):(.*)$")
  local score = tonumber(positions.unescape(written or ""))
  if score and score == score then
    return { score = score, member = positions.unescape(member) }
  end
end

--- Returns the rank in a sorted set at which a position is.
---@param key string
---@param position string
---@return number
function paging.rank(key, position)
  local place = place_of(position)
  return place and count_before(key, place) or 0
end

--- Reads one sorted set by rank, which is as fast at any depth.
---@param key string
---@param range jobq.script.Range
---@param start? jobq.script.Member
---@return fun(): jobq.script.Member?
local function members(key, range, start)
  local low = math.max(range.above and redis.call("ZCOUNT", key, "-inf", range.above) or 0, range.skipped or 0)
  local high = redis.call("ZCOUNT", key, "-inf", range.up_to) - 1
  if start and range.descending then
    high = math.min(high, count_before(key, { score = start.score, member = start.member .. "\0" }) - 1)
  elseif start then
    low = math.max(low, count_before(key, start))
  end
  local chunk, first = {}, 0
  return function()
    if low > high then
      return nil
    end
    local rank = range.descending and high or low
    if not chunk[2 * (rank - first) + 1] then
      first = range.descending and math.max(rank - CHUNK + 1, 0) or rank
      chunk = redis.call("ZRANGE", key, first, first + CHUNK - 1, "WITHSCORES")
    end
    if range.descending then
      high = high - 1
    else
      low = low + 1
    end
    return { member = chunk[2 * (rank - first) + 1], score = tonumber(chunk[2 * (rank - first) + 2]), key = key }
  end
end

--- Merges sorted sets, so that a member may move from one to another if it keeps its score.
---@param range jobq.script.Range
---@return jobq.script.Source
function paging.sorted(range)
  return function(call, position)
    local start, readers, firsts = place_of(position), {}, {}
    for key in pairs(range.sets) do
      readers[key] = members(key, range, start)
      firsts[key] = readers[key]()
    end
    return function()
      local found
      for _, first in pairs(firsts) do
        if not found or positions.is_before(first, found) == not range.descending then
          found = first
        end
      end
      if not found then
        return nil
      end
      firsts[found.key] = readers[found.key]()
      return {
        member = found.member,
        score = found.score,
        position = function()
          return paging.position(numbers.score(found.score), found.member)
        end,
        job = function()
          return range.sets[found.key](call, found.member)
        end,
      }
    end
  end
end

--- Reads some items at once, so that the caller may then change the structure.
---@param call jobq.script.Call
---@param source jobq.script.Source
---@param position string
---@param count number
---@return jobq.script.Item[] items
---@return string position of the next item, or "" if there is none
function paging.take(call, source, position, count)
  local items = {}
  for item in source(call, position) do
    if #items == count then
      return items, item.position()
    end
    items[#items + 1] = item
  end
  return items, ""
end

return paging
