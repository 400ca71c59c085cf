-- The dead jobs, which stay until there are too many or they are too old.
local clock = require("lib.clock")
local partition = require("lib.partition")
local keys = partition.keys

local dead = {}

local MAX_DEAD, DEAD_TTL = 10000, 14 * 86400 * 1000
local PRUNE_STEP = 200

---@param id string
function dead.remove(id)
  redis.call("ZREM", keys.dead, id)
  if partition.workflow_keys then
    require("lib.workflow").drop_record(keys.dead_job .. id)
  end
  redis.call("UNLINK", keys.dead_job .. id)
end

--- Removes a job for an operator, who may want to enqueue it again at once.
---@param id string
function dead.delete(id)
  local job = require("lib.jobs").read(id, keys.dead_job .. id)
  if job then
    require("lib.marker").release(job, "any")
  end
  dead.remove(id)
end

--- Tells whether a job that died at a time can be added, without that one or another being pruned for it.
---@param ended number
---@return boolean
function dead.has_room(ended)
  local settings = partition.settings
  return redis.call("ZCARD", keys.dead) < partition.share(settings.max_dead or MAX_DEAD)
    and ended > clock.now - (settings.dead_ttl or DEAD_TTL) * 1000
end

--- Removes some of the jobs that are past a limit.
---@param added? number how many have just died; that many more may be removed
---@return boolean more
function dead.prune(added)
  local settings, step = partition.settings, PRUNE_STEP + (added or 0)
  local excess = math.max(
    redis.call("ZCARD", keys.dead) - partition.share(settings.max_dead or MAX_DEAD),
    redis.call("ZCOUNT", keys.dead, "-inf", clock.digits(clock.now - (settings.dead_ttl or DEAD_TTL) * 1000))
  )
  for _, id in ipairs(excess > 0 and redis.call("ZRANGE", keys.dead, "0", math.min(excess, step) - 1) or {}) do
    dead.remove(id)
  end
  return excess > step
end

return dead
