-- Everything that happens by the clock. A worker's step runs it when `due` has come, and at least once a second.
-- Each duty does a bounded amount, and gives the time when it has more to do.
local ending = require("lib.ending")
local jobs = require("lib.jobs")
local lease = require("lib.lease")
local line = require("lib.line")
local q = require("lib.queue")
local trim = require("lib.trim")
local keys = q.keys

local upkeep = {}

local INTERVAL = 1000000
local REPRIEVE = 0.4 -- of its lease, which an expired worker still gets to come back in
local CRASH = "0:the worker died, or lost its lease, while it ran this job"

--- Calls `act` for some of the members whose time has come.
---@param key string
---@param limit number
---@param act fun(member: string, time: number) has to take the member out, or give it a later time
---@return number? due
local function each_due(key, limit, act)
  local due = redis.call("ZRANGEBYSCORE", key, "-inf", q.digits(q.now), "WITHSCORES", "LIMIT", "0", limit)
  for i = 1, #due, 2 do
    act(due[i], tonumber(due[i + 1]) or 0)
  end
  return tonumber(redis.call("ZRANGE", key, "0", "0", "WITHSCORES")[2])
end

---@param id string
local function make_ready(id)
  redis.call("ZREM", keys.delayed, id)
  local job = jobs.own(jobs.live(id))
  if job then
    job.run_at = nil
    line.add(job)
  else
    q.count("lost")
  end
end

---@param id string
local function expire(id)
  ending.expire(id, false)
end

--- After an outage every lease looks expired, so the first to notice one only starts a countdown.
---@param worker string
local function doom(worker)
  local held = lease.read(worker)
  if not held.claims[1] then
    return lease.remove(worker)
  end
  redis.call("ZREM", keys.leases, worker)
  redis.call("ZADD", keys.doomed, q.digits(q.now + held.length * 1000 * REPRIEVE), worker)
end

local recovered = 0

--- A job that crashed alone is charged. Those of a batch are not, and run alone from now on.
---@param worker string
local function reap(worker)
  local ids = lease.open_ids(lease.read(worker))
  lease.remove(worker)
  trim.put_back(ids, #ids == 1 and "c" or "s", CRASH)
  recovered = recovered + #ids
end

--- Finds running jobs whose lease has vanished, which only eviction or a stray DEL can cause.
local function recover_orphans()
  local sample, leases = redis.call("HRANDFIELD", keys.running, "20", "WITHVALUES"), {}
  for i = 1, #sample, 2 do
    local worker, number = lease.parse_holder(sample[i + 1])
    leases[worker] = leases[worker]
      or (redis.call("ZSCORE", keys.leases, worker) or redis.call("ZSCORE", keys.doomed, worker))
        and lease.read(worker)
    if not (leases[worker] and lease.find(leases[worker], number)) then
      trim.put_back({ sample[i] }, "s")
      recovered = recovered + 1
    end
  end
end

---@param key string
---@param tick number
local function fire(key, tick)
  local fields, words, text, timing = redis.pcall("HGETALL", keys.schedule .. key), {}, nil, nil
  for i = 1, #fields, 2 do
    if jobs.is_argument(fields[i]) then
      words[#words + 1], words[#words + 2] = fields[i], fields[i + 1]
    end
    text = fields[i] == "jobq:job" and fields[i + 1] or text
    timing = fields[i] == "jobq:timing" and fields[i + 1] or timing
  end
  local following = text and timing and require("lib.cron").next_tick(timing, q.now)
  if not following then
    redis.call("ZREM", keys.ticks, key)
    return
  end
  redis.call("ZADD", keys.ticks, q.digits(following), key)
  local id = "schedule:" .. key .. ":" .. q.digits(tick / 1000)
  if require("lib.admit")({ id = id, text = text, words = words, first = 1, last = #words }) == "q" then
    q.count("queued")
  end
end

---@param may_reap boolean false for a worker that has just been cut off itself
---@return number recovered jobs
function upkeep.run(may_reap)
  local due = q.now + INTERVAL
  local function at(moment)
    due = math.min(due, moment or due)
  end
  q.due = math.huge
  at(each_due(keys.expiring, 300, expire))
  at(each_due(keys.delayed, 500, make_ready))
  at(each_due(keys.ticks, 20, fire))
  at(each_due(keys.leases, 100, doom))
  if may_reap then
    at(each_due(keys.doomed, 1, reap))
    recover_orphans()
  end
  at(ending.prune_dead() and q.now or nil)
  at(q.mixed and require("lib.foreign").recheck() or nil)
  q.due = math.floor(math.min(due, q.due))
  redis.call("HSET", keys.meta, "due", q.digits(q.due))
  return recovered
end

return upkeep
