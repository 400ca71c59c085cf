-- Older releases ran each job of a crash alone. In `ranked` such a job's score was half less than its priority gives,
-- or "-inf" in format 1, which did not keep `heads` either. These jobs become suspects.
local heads = require("store.ready.heads")
local jobs = require("store.jobs")
local numbers = require("store.numbers")
local optional = require("store.optional")

local migrate = {}

local STEP = 500

---@param call jobq.script.Call
---@param key string
---@param score string
---@return number count of the jobs that it has given their own score
local function rescore(call, key, score)
  local members = redis.call("ZRANGEBYSCORE", key, score, score, "LIMIT", "0", STEP)
  for _, member in ipairs(members) do
    local job = jobs.live(call, heads.id_of(member))
    redis.call("ZADD", key, numbers.score(0 - (job and job.header.priority or 0)), member)
    if job and not job.broken then
      jobs.set(call, job, { solo = false, suspects = 0 })
    end
  end
  return #members
end

---@param call jobq.script.Call
---@param cursor string the last score that was looked at
---@return string? cursor
function migrate.rescore_solos(call, cursor)
  local key, work = optional.find(call, "ranked"), 0
  while key and work < STEP do
    local from = cursor == "" and "-inf" or "(" .. cursor
    local score = redis.call("ZRANGEBYSCORE", key, from, "+inf", "WITHSCORES", "LIMIT", "0", "1")[2]
    if not score then
      return nil
    elseif score == "-inf" or score % 1 ~= 0 then
      work = work + rescore(call, key, score)
    else
      cursor = score
      work = work + 1
    end
  end
  return key and cursor
end

---@param call jobq.script.Call
---@param cursor string the last score that has its entry
---@return string? cursor
function migrate.rebuild_heads(call, cursor)
  local key = optional.find(call, "ranked")
  if cursor == "" then
    redis.call("UNLINK", call.keys.heads)
    cursor = "-inf"
  end
  for _ = 1, STEP do
    local score = key and redis.call("ZRANGEBYSCORE", key, "(" .. cursor, "+inf", "WITHSCORES", "LIMIT", "0", "1")[2]
    if not score then
      return nil
    end
    heads.correct(call, score)
    cursor = score
  end
  return cursor
end

return migrate
