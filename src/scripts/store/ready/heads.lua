-- The sorted set `heads`, which has for each score in `ranked` the time since when its first job has been ready.
local commands = require("store.commands")
local jobs = require("store.jobs")
local numbers = require("store.numbers")
local optional = require("store.optional")

local heads = {}

local RANK_DIGITS = 16
local MAX_WORDS = 2000

--- Returns the id in a member of `ranked`, which starts with the job's rank.
---@param member string
---@return string
function heads.id_of(member)
  return member:sub(RANK_DIGITS + 1)
end

---@param call jobq.script.Call
---@param score string
---@return string? id
local function first_id(call, score)
  local key = optional.find(call, "ranked")
  local member = key and redis.call("ZRANGEBYSCORE", key, score, score, "LIMIT", "0", "1")[1]
  return member and heads.id_of(member)
end

---@param call jobq.script.Call
---@param times table<number, number> by score, the earliest time of the jobs that were added
function heads.add(call, times)
  local key, words = call.keys.heads, { "LT" }
  for score, time in pairs(times) do
    words[#words + 1], words[#words + 2] = numbers.digits(time), numbers.score(score)
    if #words > MAX_WORDS or not next(times, score) then
      redis.call("ZADD", key, unpack(words))
      words = { "LT" }
    end
  end
end

--- Sets a score's entry from its first job.
---@param call jobq.script.Call
---@param score string
function heads.correct(call, score)
  local key, id = call.keys.heads, first_id(call, score)
  if id then
    local time = jobs.ready_at(jobs.live(call, id)) or call.now
    redis.call("ZADD", key, numbers.digits(time), numbers.score(score))
  else
    redis.call("ZREM", key, numbers.score(score))
  end
end

--- Follows the removal of the first jobs of `ranked`.
---@param call jobq.script.Call
---@param scores string[] their different scores, in order
function heads.advance(call, scores)
  local emptied = {}
  for i = 1, #scores - 1 do
    emptied[i] = numbers.score(scores[i])
  end
  commands.variadic("ZREM", call.keys.heads, emptied)
  heads.correct(call, scores[#scores])
end

--- Returns the id of the job that has been in `ranked` longest.
---@param call jobq.script.Call
---@return string?
function heads.oldest(call)
  local score = redis.call("ZRANGE", call.keys.heads, "0", "0")[1]
  return score and first_id(call, score)
end

return heads
