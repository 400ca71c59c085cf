-- Everything that happens by the clock. A worker's step runs it when `due` has come. Each duty does a bounded amount of
-- work, and says when it has more to do.
local clock = require("lib.clock")
local finish = require("lib.finish")
local jobs = require("lib.jobs")
local partition = require("lib.partition")
local keys, present = partition.keys, partition.present

--- Passes some of the members whose time has come to `act`, which has to remove them or give them a later time.
---@param key string
---@param limit number
---@param act fun(members: string[])
local function run_due(key, limit, act)
  local members = redis.call("ZRANGEBYSCORE", key, "-inf", clock.stamp, "LIMIT", "0", limit)
  if members[1] then
    act(members)
  end
  partition.due = math.min(partition.due, tonumber(redis.call("ZRANGE", key, "0", "0", "WITHSCORES")[2]) or math.huge)
end

---@param ids string[]
local function make_ready(ids)
  redis.call("ZREMRANGEBYRANK", keys.delayed, "0", #ids - 1)
  require("lib.waiting").left_delayed(ids)
  local found, gone = {}, {}
  for _, id in ipairs(ids) do
    local job = jobs.own(jobs.live(id))
    table.insert(job and found or gone, job or id)
    if partition.group_keys and job and not job.group then
      require("lib.groups.parked").release_head(id)
    end
  end
  finish.vanished(gone)
  if present.listing then
    require("lib.listing").note_moved(found)
  end
  require("lib.ready").push(found, "back")
end

---@param ids string[]
local function expire(ids)
  local waiting = require("lib.waiting")
  for _, id in ipairs(ids) do
    local job = not require("lib.running").holder(id) and jobs.own(jobs.live(id))
    if job then
      waiting.remove(job)
    end
  end
  waiting.forget(ids)
  finish.waiting(ids, "expired")
end

---@param request jobq.SyncRequest
---@return number? recovered jobs
return function(request)
  local recovery = require("lib.recovery")
  partition.due = clock.now + request.interval * 1000
  if present.expiring then
    run_due(keys.expiring, 300, expire)
  end
  if redis.call("EXISTS", keys.delayed, keys.ticks) > 0 then
    run_due(keys.delayed, 1000, make_ready)
    run_due(keys.ticks, 20, require("lib.schedules").fire)
  end
  if partition.group_keys then
    local groups = require("lib.groups.upkeep")
    run_due(partition.group_keys.timers, 1000, groups.reopen)
    partition.due = groups.sweep() and clock.now or partition.due
  end
  run_due(keys.leases, 100, recovery.suspect_workers)
  if request.may_recover then
    run_due(keys.doomed, 1, recovery.remove_workers)
    partition.due = recovery.recover_orphans() and clock.now or partition.due
  end
  if present.dead and require("lib.dead").prune() then
    partition.due = clock.now
  end
  if present.heads then
    require("lib.ready.heads").repair()
  end
  if partition.has_adopted then
    require("lib.foreign").recheck()
  end
  require("lib.history").sample()
  partition.due = math.floor(partition.due)
  redis.call("HSET", keys.meta, "due", clock.digits(partition.due))
  return recovery.recovered > 0 and recovery.recovered or nil
end
