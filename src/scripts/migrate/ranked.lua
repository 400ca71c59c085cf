-- A worker of format 1 scored a job that runs alone "-inf", whatever its priority, and did not keep `heads`.
local heads = require("store.ready.heads")
local jobs = require("store.jobs")
local numbers = require("store.numbers")
local optional = require("store.optional")
local ranked = require("store.ready.ranked")

local migrate = {}

local STEP = 500
local PLAIN_HEADER = { priority = 0 }

---@param call jobq.script.Call
---@return string? cursor
function migrate.rescore_solos(call)
  local key = optional.find(call, "ranked")
  local members = key and redis.call("ZRANGEBYSCORE", key, "-inf", "-inf", "LIMIT", "0", STEP) or {}
  for _, member in ipairs(members) do
    local job = jobs.live(call, heads.id_of(member))
    local score = ranked.score_for({ header = job and job.header or PLAIN_HEADER, solo = true })
    redis.call("ZADD", key, numbers.score(score), member)
  end
  return members[STEP] and "" or nil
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
