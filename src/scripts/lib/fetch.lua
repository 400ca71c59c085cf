-- Claims ready jobs for a worker. No other code makes a job run.
local clock = require("lib.clock")
local lease = require("lib.lease")
local limits = require("lib.limits")
local partition = require("lib.partition")
local ready = require("lib.ready")
local running = require("lib.running")
local keys, present, settings = partition.keys, partition.present, partition.settings

local fetch = {}

local MAX_SKIPPED = 10 -- One fetch gives up after this many tries that find no job to run.
local MAX_BATCH_KIB = 1024

--- Ends the jobs that are past their `expires`, and returns the others.
---@param ids string[]
---@return string[]
local function without_expired(ids)
  local fresh, expired = {}, {}
  for _, id in ipairs(ids) do
    table.insert((tonumber(redis.call("ZSCORE", keys.expiring, id)) or math.huge) > clock.now and fresh or expired, id)
  end
  require("lib.waiting").forget(expired)
  require("lib.finish").waiting(expired, "expired")
  return fresh
end

--- Takes the next ready jobs out of lib/waiting.lua. A foreign id is examined before the next is taken, and a large job
--- can fill a batch, so where those can occur it takes one at a time.
---@param count number
---@param options jobq.script.PopOptions|{purging: true, group?: string}
---@return jobq.script.Popped|{kib: number}|nil
function fetch.take(count, options)
  count = (partition.foreign or present.sizes) and 1 or count
  local popped = (options.purging and ready.drain or ready.pop)(count, options --[[@as table]]) --[[@as table]]
  local id = popped and popped.ids[1]
  if id and popped.listed and partition.foreign and not require("lib.foreign").examine(id) then
    popped.ids = {}
  elseif id and (present.expiring or present.sizes) then
    popped.kib = present.sizes and tonumber(redis.call("HGET", keys.sizes, id))
    popped.ids = present.expiring and not options.purging and without_expired(popped.ids) or popped.ids
    require("lib.waiting").forget(popped.ids)
  end
  return popped
end

--- Limits what a worker fetches ahead to its share, so that it holds no jobs which another could be running. Jobs that
--- were just handed back are shared by themselves, because more of them may be slow.
---@param request jobq.SyncRequest
---@return number
local function fair_share(request)
  local workers = request.want > request.need and redis.call("ZCARD", keys.leases) or 1
  if workers == 1 then
    return request.want
  end
  local available = tonumber(redis.call("GET", keys.returned)) or ready.available()
  local share = math.ceil(available / workers)
  if settings.concurrency then
    share = math.min(share, math.floor(partition.share(settings.concurrency) / workers) - request.holding)
  end
  return math.min(request.want, math.max(request.need, share))
end

--- Notes how many jobs at the front were handed back by a worker that met a slow one.
---@param change number
function fetch.count_returned(change)
  local before = tonumber(redis.call("GET", keys.returned))
  if (before or 0) + change > 0 then
    redis.call("SET", keys.returned, (before or 0) + change, "PX", "1000")
  elseif before then
    redis.call("DEL", keys.returned)
  end
end

---@param request jobq.SyncRequest
---@param held jobq.script.Lease
---@return jobq.script.Claim claim
---@return string? packed_ids nil if there was nothing to claim
function fetch.claim(request, held)
  local want, holder = limits.room(fair_share(request)), lease.holder(held.worker, request.number)
  local claim, ids, kib, skipped = { number = request.number }, {}, 0, 0
  while #ids < want and skipped < MAX_SKIPPED and kib < MAX_BATCH_KIB do
    local before = #ids
    local options = { may_take_solo = request.alone == true and before == 0, run_length = request.run_length }
    local popped = fetch.take(want - before, options)
    if not popped then
      break
    end
    local free = popped.ids[1] and running.add(popped.ids, holder) or popped.ids
    if #free < #popped.ids then
      require("lib.finish").lost(#popped.ids - #free)
    end
    if popped.group_of then
      require("lib.groups.runs").start(free, popped.group_of)
    end
    ids = before == 0 and free or ids
    for i = 1, before > 0 and #free or 0 do
      ids[before + i] = free[i]
    end
    kib, skipped = kib + (popped.kib or 0), skipped + (free[1] and 0 or 1)
    if popped.solo then
      claim.solo = before == 0 or nil
      break
    end
  end
  if not ids[1] then
    return claim
  end
  fetch.count_returned(-#ids)
  local ahead = math.max(#ids - request.need, 0)
  claim.start_by = limits.spend_rates(#ids, request.start_within + ahead * request.job_time / 1000)
  return claim, lease.add(held, claim, ids)
end

return fetch
