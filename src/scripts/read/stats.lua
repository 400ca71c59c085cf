-- ARGV: shape. Returns {waiting, delayed, running, dead, the oldest waiting job's age, live workers, the fields of
-- `meta`, the fields of `timings`}. Nothing here takes longer on a longer queue.
local jobs = require("lib.jobs")
local line = require("lib.line")
local q = require("lib.queue")
local keys = q.keys

local MAX_STALE_HEADS, MAX_PRIORITIES = 100, 10

local oldest = q.now

---@param job jobq.script.Job?
local function consider(job)
  oldest = math.min(oldest, job and (job.run_at or tonumber(job.stamp)) or oldest)
end

local function consider_list()
  for position = 0, MAX_STALE_HEADS do
    local id = redis.call("LINDEX", keys.queue, position)
    if not id or redis.call("HEXISTS", keys.stale, id) == 0 then
      return consider(id and jobs.read(id, keys.details .. id) or nil)
    end
  end
end

--- The first job of each of the lowest priorities, which are the ones that starve.
local function consider_ranked()
  local above = "+inf"
  for _ = 1, MAX_PRIORITIES do
    local score = redis.call("ZREVRANGEBYSCORE", keys.ranked, above, "-inf", "WITHSCORES", "LIMIT", "0", "1")[2]
    if not score then
      return
    end
    local member = redis.call("ZRANGEBYSCORE", keys.ranked, score, score, "LIMIT", "0", "1")[1]
    consider(jobs.live(member:sub(line.RANK_DIGITS + 1)))
    above = "(" .. score
  end
end

q.open()
q.verify()
require("lib.ending").prune_dead()
consider_list()
consider_ranked()
for _, key in ipairs({ keys.delayed, keys.followups }) do
  oldest = math.min(oldest, tonumber(redis.call("ZRANGE", key, "0", "0", "WITHSCORES")[2]) or oldest)
end

local waiting, delayed = line.count()
return {
  waiting,
  delayed,
  redis.call("HLEN", keys.running),
  redis.call("ZCARD", keys.dead),
  q.now - oldest,
  q.read("ZCOUNT", keys.leases, q.digits(q.now), "+inf"),
  redis.call("HGETALL", keys.meta),
  q.read("HGETALL", keys.timings),
}
