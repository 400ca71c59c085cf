-- The sorted set `heads`, which has for each score in `ranked` the time since when its first job has been ready.
-- The first release does not keep it up, so an entry can be too early or left over, and is checked before it is used.
local clock = require("lib.clock")
local id_of = require("lib.ready.id_of")
local jobs = require("lib.jobs")
local partition = require("lib.partition")
local variadic = require("lib.variadic")
local keys = partition.keys

local heads = {}

local MAX_VISITED = 100
local MAX_LOWEST = 10
local MAX_WORDS = 2000

--- Versions of Redis differ in how they write a score.
---@param score string|number
---@return string
local function entry_of(score)
  return string.format("%.17g", tonumber(score))
end

---@param score string
---@return string? id
local function first_id(score)
  local member = redis.call("ZRANGEBYSCORE", keys.ranked, score, score, "LIMIT", "0", "1")[1]
  return member and id_of(member)
end

---@param score string
---@return string? id
---@return number? time
local function first_job(score)
  local id = first_id(score)
  return id, id and (jobs.ready_at(jobs.live(id)) or clock.now)
end

---@param times table<number, number> by score, the earliest time of the jobs that were added
function heads.add(times)
  local words = { "LT" }
  for score, time in pairs(times) do
    words[#words + 1], words[#words + 2] = clock.digits(time), entry_of(score)
    if #words > MAX_WORDS or not next(times, score) then
      redis.call("ZADD", keys.heads, unpack(words))
      words = { "LT" }
    end
  end
end

--- Sets a score's entry from its first job.
---@param score string
---@return string? id
---@return number? time
function heads.correct(score)
  local id, time = first_job(score)
  if time then
    redis.call("ZADD", keys.heads, clock.digits(time), entry_of(score))
  else
    redis.call("ZREM", keys.heads, entry_of(score))
  end
  return id, time
end

--- Follows the removal of the first jobs of `ranked`.
---@param scores string[] their different scores, in order
function heads.advance(scores)
  local emptied = {}
  for i = 1, #scores - 1 do
    emptied[i] = entry_of(scores[i])
  end
  variadic("ZREM", keys.heads, emptied)
  heads.correct(scores[#scores])
end

--- Visits the earliest entries until one is right.
---@param visit fun(score: string): string?, number? returns the score's first id, and that job's time
---@return string[] ids
local function visit_earliest(visit)
  local ids, earliest = {}, math.huge
  for _, entry in ipairs(redis.call("ZRANGE", keys.heads, "0", MAX_VISITED - 1)) do
    if earliest <= tonumber(redis.call("ZSCORE", keys.heads, entry)) then
      break
    end
    local id, time = visit(entry)
    ids[#ids + 1], earliest = id, math.min(earliest, time or earliest)
  end
  return ids
end

--- Mends what workers of the first release have left behind.
function heads.repair()
  if redis.call("EXISTS", keys.ranked) == 0 then
    redis.call("UNLINK", keys.heads)
  end
  visit_earliest(heads.correct)
end

--- Returns a few ids, among which is the oldest in `ranked`. Jobs that the first release added may have no entry, so
--- it also looks at the lowest priorities, which tend to wait longest.
---@return string[]
function heads.oldest()
  local ids, below = visit_earliest(first_job), "+inf"
  for _ = 1, MAX_LOWEST do
    local score = redis.call("ZREVRANGEBYSCORE", keys.ranked, below, "-inf", "WITHSCORES", "LIMIT", "0", "1")[2]
    if not score then
      break
    end
    ids[#ids + 1], below = first_id(score), "(" .. score
  end
  return ids
end

return heads
