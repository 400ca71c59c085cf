-- The sorted set `ranked`, where ready jobs wait that cannot take their turn in the list. A member is the job's rank,
-- which orders equal priorities, and its id. The score is minus the priority, and half less for a job that runs alone.
local clock = require("lib.clock")
local heads = require("lib.ready.heads")
local jobs = require("lib.jobs")
local partition = require("lib.partition")
local variadic = require("lib.variadic")
local keys = partition.keys

local ranked = {}

ranked.id_of = require("lib.ready.id_of")

---@param score string
---@return boolean
function ranked.is_solo(score)
  return score:find("[.f]") ~= nil -- The first release scores such a job "-inf".
end

---@param list jobq.script.Job[]
---@param place jobq.script.Place
function ranked.push(list, place)
  local words, times, texts = {}, {}, {}
  for i = 1, #list do
    local job = list[i]
    if not (job.rank and (place == "front" or job.is_new)) then
      jobs.set(job, { rank = clock.rank(clock.unique()) })
    end
    local score = 0 - job.header.priority - (job.solo and 0.5 or 0)
    local time = job.run_at or job.stamp == clock.stamp and clock.now or jobs.ready_at(job) or clock.now
    texts[score] = texts[score] or job.solo and tostring(score) or clock.digits(score)
    words[2 * i - 1], words[2 * i] = texts[score], job.rank .. job.id
    times[score] = math.min(times[score] or clock.now, time)
  end
  variadic("ZADD", keys.ranked, words)
  heads.add(times)
  partition.present.ranked = true
end

--- Takes the first jobs with a score up to `last`. A job that runs alone is taken by itself.
---@param count number
---@param last string
---@param may_take_solo boolean
---@return jobq.script.Popped?
function ranked.pop(count, last, may_take_solo)
  local found, ids = redis.call("ZRANGEBYSCORE", keys.ranked, "-inf", last, "WITHSCORES", "LIMIT", "0", count), {}
  local solo, scores = false, {}
  for i = 1, #found / 2 do
    local is_other = found[2 * i] ~= found[2 * i - 2]
    local is_solo = is_other and ranked.is_solo(found[2 * i])
    solo = is_solo and i == 1
    if not is_solo or solo and may_take_solo then
      ids[i] = ranked.id_of(found[2 * i - 1])
      scores[#scores + 1] = is_other and found[2 * i] or nil
    end
    if is_solo then
      break
    end
  end
  if ids[1] then
    redis.call("ZREMRANGEBYRANK", keys.ranked, "0", #ids - 1)
    heads.advance(scores)
  end
  return found[1] and { ids = ids, solo = solo }
end

---@param job jobq.script.Job
---@return boolean found
function ranked.remove(job)
  local score = redis.call("ZSCORE", keys.ranked, job.rank .. job.id)
  if score then
    redis.call("ZREM", keys.ranked, job.rank .. job.id)
    heads.correct(score)
  end
  return score ~= false
end

return ranked
