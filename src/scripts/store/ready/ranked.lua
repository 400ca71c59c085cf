-- The sorted set `ranked`, where ready jobs wait that cannot take their turn in the list. A member is the job's rank,
-- which orders equal priorities, and its id. The score is minus the priority.
local commands = require("store.commands")
local heads = require("store.ready.heads")
local jobs = require("store.jobs")
local numbers = require("store.numbers")
local optional = require("store.optional")

local ranked = {}

---@param call jobq.script.Call
---@param list jobq.script.Job[]
---@param place jobq.script.Place
function ranked.push(call, list, place)
  local words, times, texts = {}, {}, {}
  for i = 1, #list do
    local job = list[i]
    local is_new = job.stamp == call.stamp and not job.run_at
    if not (job.rank and (place == "front" or is_new or job.restored)) then
      jobs.set(call, job, { rank = numbers.rank(call:unique_time()) })
    end
    local score = 0 - job.header.priority
    texts[score] = texts[score] or numbers.score(score)
    words[2 * i - 1], words[2 * i] = texts[score], job.rank .. job.id
    local time = not is_new and jobs.ready_at(job) or call.now
    times[score] = math.min(times[score] or call.now, time)
  end
  commands.variadic("ZADD", optional.create(call, "ranked"), words)
  heads.add(call, times)
end

--- Takes the first jobs with a score up to `last`.
---@param call jobq.script.Call
---@param count number
---@param last string
---@return jobq.script.Popped?
function ranked.pop(call, count, last)
  local key = optional.create(call, "ranked")
  local found = redis.call("ZRANGEBYSCORE", key, "-inf", last, "WITHSCORES", "LIMIT", "0", count)
  if not found[1] then
    return nil
  end
  local ids, scores = {}, {}
  for i = 1, #found / 2 do
    local score = found[2 * i]
    if score ~= scores[#scores] then
      scores[#scores + 1] = score
    end
    ids[i] = heads.id_of(found[2 * i - 1])
  end
  redis.call("ZREMRANGEBYRANK", key, "0", #ids - 1)
  heads.advance(call, scores)
  return { ids = ids }
end

--- Returns the score of a job that has a rank, if it is here.
---@param call jobq.script.Call
---@param job jobq.script.Job
---@return string|false|nil
function ranked.score(call, job)
  local key = optional.find(call, "ranked")
  return key and redis.call("ZSCORE", key, job.rank .. job.id)
end

---@param call jobq.script.Call
---@param job jobq.script.Job
---@return boolean found
function ranked.remove(call, job)
  local score = ranked.score(call, job)
  if not score then
    return false
  end
  redis.call("ZREM", optional.create(call, "ranked"), job.rank .. job.id)
  heads.correct(call, score)
  return true
end

return ranked
