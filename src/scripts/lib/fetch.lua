-- Claims jobs. Nothing else takes one out of line to run it.
local index = require("lib.index")
local q = require("lib.queue")
local keys, settings = q.keys, q.settings

local fetch = {}

local MAX_SKIPPED = 500 -- entries that one fetch looks at in vain
local MAX_BATCH_KIB = 1024
local FEW = 16

---@class jobq.script.Batch
---@field ids string[]
---@field kib number of its large jobs
---@field unindexed? boolean
---@field solo? boolean nothing may be fetched ahead of it

--- Takes the next entry out of line: a job to be run alone, then by priority, then first in, first out.
---@param batch jobq.script.Batch
---@param alone boolean the worker holds nothing else
---@param ranked boolean
---@return string|false|nil id false for an entry that is no job; nil when there is nothing to take
local function take_next(batch, alone, ranked)
  local line = require("lib.line")
  local top = ranked and redis.call("ZRANGE", keys.ranked, "0", "0", "WITHSCORES") or {}
  if top[1] and (tonumber(top[2]) <= 0 or redis.call("LLEN", keys.queue) == 0) then
    if top[2] == line.SOLO and not (alone and #batch.ids == 0) then
      return nil
    end
    batch.solo = batch.solo or top[2] == line.SOLO
    redis.call("ZREM", keys.ranked, top[1])
    return top[1]:sub(line.RANK_DIGITS + 1)
  end
  local id = redis.call("LPOP", keys.queue)
  if not id then
    redis.call("UNLINK", keys.stale)
    return nil
  end
  return not line.consume_stale(id) and (not q.foreign or require("lib.foreign").examine(id)) and id
end

---@param id string
---@return boolean
local function expire_if_late(id)
  local deadline = redis.call("ZSCORE", keys.expiring, id)
  if not deadline or tonumber(deadline) > q.now then
    return false
  end
  require("lib.ending").expire(id, true)
  return true
end

---@param batch jobq.script.Batch
---@param want number
---@param alone boolean
---@param holder string
local function take_each(batch, want, alone, holder)
  local ids, skipped = batch.ids, 0
  local ranked = redis.call("EXISTS", keys.ranked) == 1
  local noted = q.foreign or redis.call("EXISTS", keys.expiring, keys.sizes) > 0
  while #ids < want and skipped < MAX_SKIPPED and batch.kib < MAX_BATCH_KIB and not (batch.solo and ids[1]) do
    local id = take_next(batch, alone, ranked)
    if id == nil then
      break
    elseif id and not (noted and expire_if_late(id)) and index.add(id, holder) then
      ids[#ids + 1] = id
      if noted then
        batch.kib = batch.kib + (tonumber(redis.call("HGET", keys.sizes, id)) or 0)
        require("lib.line").forget(id)
      end
    else
      skipped = skipped + 1
    end
  end
end

--- The same as take_each when the list is all there is, in a few commands for the whole batch.
---@param batch jobq.script.Batch
---@param want number
---@param held jobq.script.Lease
---@param holder string
---@param may_defer boolean
local function take_listed(batch, want, held, holder, may_defer)
  local ids = redis.call("LPOP", keys.queue, q.digits(want)) or {}
  if #ids > FEW and may_defer and index.defer(held) then
    batch.ids, batch.unindexed = ids, true
    return
  end
  index.catch_up(held)
  if #ids > FEW then
    batch.ids = index.add_all(ids, held, holder)
    return
  end
  for _, id in ipairs(ids) do
    batch.ids[#batch.ids + 1] = index.add(id, holder) and id or nil
  end
end

--- How long until the limits let a job out: 0, or math.huge if that is up to someone else.
---@return number microseconds
function fetch.barrier()
  if settings.paused or settings.concurrency and redis.call("HLEN", keys.running) >= q.share(settings.concurrency) then
    return math.huge
  end
  -- `rate` holds the times of the latest fetches, newest first, so the limit holds in every window.
  local oldest = settings.rate and tonumber(redis.call("LINDEX", keys.rate, q.share(settings.rate) - 1))
  return oldest and math.max(oldest + settings.per * 1000 - q.now, 0) or 0
end

local function spend_rate()
  local allowed = q.share(settings.rate)
  local logged = redis.call("LPUSH", keys.rate, q.digits(q.now))
  if logged > allowed then
    redis.call("RPOP", keys.rate, math.min(logged - allowed, MAX_SKIPPED))
  end
  redis.call("PEXPIRE", keys.rate, settings.per + 1)
end

---@param want number
---@param held jobq.script.Lease
---@param holder string
---@param may_defer boolean see lib/index.lua
---@return jobq.script.Batch
function fetch.run(want, held, holder, may_defer)
  local alone = true
  for _, claim in ipairs(held.claims) do
    alone = alone and not claim.verdicts:find(".", 1, true)
  end
  local batch = { ids = {}, kib = 0, solo = (settings.rate or settings.concurrency) ~= nil }
  if fetch.barrier() > 0 or batch.solo and not alone then
    return batch
  end
  if batch.solo or q.foreign or redis.call("EXISTS", keys.ranked, keys.stale, keys.sizes, keys.expiring) > 0 then
    index.catch_up(held)
    take_each(batch, want, alone, holder)
  else
    take_listed(batch, want, held, holder, may_defer)
  end
  if settings.rate and batch.ids[1] then
    spend_rate()
  end
  return batch
end

return fetch
