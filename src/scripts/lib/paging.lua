-- The sources that read/list.lua takes a state's jobs from. A position names the entry at which the next page starts,
-- by what that entry holds, so that it stays right while others come and go.
local positions = require("jobq.protocol.positions")
local is_before = positions.is_before

local paging = {}

local CHUNK = 32

---@class jobq.script.Entry
---@field position fun(): string
---@field job fun(): jobq.script.Job?, number? also the extra work that it took, in entries

--- Gives the entries from a position on. The position "" is the start.
---@alias jobq.script.Source fun(position: string): fun(): jobq.script.Entry?

--- Counts the members that come before a place, whether or not its own member is still there.
---@param key string
---@param place {score: number, member: string}
---@return number
local function count_before(key, place)
  local score = string.format("%.17g", place.score)
  local low, high = redis.call("ZCOUNT", key, "-inf", "(" .. score), redis.call("ZCOUNT", key, "-inf", score)
  while low < high do
    local middle = math.floor((low + high) / 2)
    if is_before({ score = place.score, member = redis.call("ZRANGE", key, middle, middle)[1] }, place) then
      low = middle + 1
    else
      high = middle
    end
  end
  return low
end

--- The position of a sorted set's member.
---@param score string
---@param member string
---@return string
function paging.position(score, member)
  return positions.escape(score) .. ":" .. positions.escape(member)
end

---@param position string
---@return {score: number, member: string}? place nil at the start
local function place_of(position)
  local written, member = position:match("^([^:]+):(.*)$")
  local score = tonumber(positions.unescape(written or ""))
  return score and score == score and { score = score, member = positions.unescape(member) } or nil
end

--- The rank in a sorted set at which a position is.
---@param key string
---@param position string
---@return number
function paging.rank(key, position)
  local place = place_of(position)
  return place and count_before(key, place) or 0
end

---@class jobq.script.Range
---@field sets table<string, fun(member: string): jobq.script.Job?> by key, how to find a member's job
---@field above? string only higher scores count
---@field up_to string
---@field descending? boolean

--- Reads one sorted set by rank, which is as fast at any depth.
---@param key string
---@param range jobq.script.Range
---@param start? {score: number, member: string}
---@return fun(): {score: number, member: string, key: string}?
local function members(key, range, start)
  local low = range.above and redis.call("ZCOUNT", key, "-inf", range.above) or 0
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
    low, high = range.descending and low or low + 1, range.descending and high - 1 or high
    return { member = chunk[2 * (rank - first) + 1], score = tonumber(chunk[2 * (rank - first) + 2]), key = key }
  end
end

--- Merges sorted sets, so that a member may move from one to another if it keeps its score.
---@param range jobq.script.Range
---@return jobq.script.Source
function paging.sorted(range)
  return function(position)
    local start, readers, firsts = place_of(position), {}, {}
    for key in pairs(range.sets) do
      readers[key] = members(key, range, start)
      firsts[key] = readers[key]()
    end
    return function()
      local found
      for _, first in pairs(firsts) do
        found = (not found or is_before(first, found) == not range.descending) and first or found
      end
      if not found then
        return nil
      end
      firsts[found.key] = readers[found.key]()
      return {
        position = function()
          return paging.position(string.format("%.17g", found.score), found.member)
        end,
        job = function()
          return range.sets[found.key](found.member)
        end,
      }
    end
  end
end

return paging
