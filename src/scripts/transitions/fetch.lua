-- Claims ready jobs for a worker. No other code makes a job run.
local cancel = require("transitions.cancel")
local jobs = require("store.jobs")
local key_types = require("store.key_types")
local lease = require("store.lease")
local limits = require("store.limits")
local move = require("transitions.move")
local notes = require("store.notes")
local ready = require("store.ready")
local totals = require("store.totals")
local values = require("store.values")

local fetch = {}

local MAX_SKIPPED = 10 -- One fetch gives up after this many tries that find no job to run.
local MAX_BATCH_KIB = 1024

-- A script reads a hash at about twice the cost of a plain command. So only a small claim comes with its details,
-- or a larger one for a worker that would otherwise stand idle for a round trip.
local MAX_DETAILED_JOBS, MAX_URGENT_JOBS, MAX_DETAILED_BYTES = 16, 250, 64 * 1024

--- Returns how many ids to pop at once. A feature examines an id before the next is popped, and a large job can fill a
--- batch, so where those can occur it is one.
---@param call jobq.script.Call
---@param count number
---@return number
function fetch.stride(call, count)
  if call.hooks.withholds or call.optional.sizes then
    return 1
  end
  return count
end

--- Returns those of the popped ids that are jobs.
---@param call jobq.script.Call
---@param popped jobq.script.Popped
---@return string[]
function fetch.examine(call, popped)
  if call.hooks.withholds and popped.listed and popped.ids[1] and call:ask("withholds", popped.ids[1]) then
    return {}
  end
  return popped.ids
end

--- Ends the popped jobs that are past their `expires`, and returns the others.
---@param call jobq.script.Call
---@param ids string[]
---@return string[]
local function without_expired(call, ids)
  local fresh, expired = {}, {}
  for _, id in ipairs(ids) do
    local part = notes.is_expired(call, id) and expired or fresh
    part[#part + 1] = id
  end
  if expired[1] then
    move.jobs(call, { from = "ready", to = "taken", ids = expired, is_popped = true })
    cancel.taken(call, expired, "expired")
  end
  return fresh
end

--- Starts the popped jobs that can run.
---@param call jobq.script.Call
---@param popped jobq.script.Popped
---@param holder string
---@return string[] ids
---@return number kib of a large one
local function start(call, popped, holder)
  local ids = fetch.examine(call, popped)
  local kib = call.optional.sizes and ids[1] and notes.kib(call, ids[1]) or 0
  if call.optional.expiring then
    ids = without_expired(call, ids)
  end
  local batch = { from = "ready", to = "running", ids = ids, is_popped = true, holder = holder }
  move.jobs(call, batch)
  if #batch.ids < #ids then -- The others were entries of jobs whose details had gone.
    totals.add(call, "lost", #ids - #batch.ids)
  end
  return batch.ids, kib
end

--- Limits what a worker fetches ahead to its share, so that it holds no jobs which another could be running. Jobs that
--- were just handed back are shared by themselves, because more of them may be slow.
---@param call jobq.script.Call
---@param request jobq.SyncRequest
---@param available number
---@return number
local function fair_share(call, request, available)
  if request.want <= request.need or available <= request.need then
    return request.want
  end
  local workers = redis.call("ZCARD", call.keys.leases)
  if workers == 1 then
    return request.want
  end
  local share = math.ceil((tonumber(redis.call("GET", call.keys.returned)) or available) / workers)
  if call.settings.concurrency then
    share = math.min(share, math.floor(call:share(call.settings.concurrency) / workers) - request.holding)
  end
  return math.min(request.want, math.max(request.need, share))
end

--- Notes how many jobs at the front were handed back by a worker that met a slow one.
---@param call jobq.script.Call
---@param change number
function fetch.count_returned(call, change)
  local before = tonumber(redis.call("GET", call.keys.returned))
  local count = (before or 0) + change
  if count > 0 then
    redis.call("SET", call.keys.returned, count, "PX", "1000")
  elseif before then
    redis.call("DEL", call.keys.returned)
  end
end

--- Reads the hashes of a claim's jobs, unless they are too large or one is no hash.
---@param call jobq.script.Call
---@param ids string[]
---@return string? details a MessagePack list
local function read_details(call, ids)
  local head, size = values.list_start(#ids), 0
  local parts = ids[2] and { head } -- Joining strings one by one would copy and hash all the earlier ones again.
  for i = 1, #ids do
    local fields = jobs.live_fields(call, ids[i])
    local part = cmsgpack.pack(fields)
    size = size + #part
    if fields.err or size > MAX_DETAILED_BYTES then
      return nil
    elseif not parts then
      return head .. part
    end
    parts[i + 1] = part
  end
  return table.concat(parts)
end

--- Pops and starts jobs until there are enough.
---@param call jobq.script.Call
---@param request jobq.SyncRequest
---@param want number
---@param holder string
---@return string[] ids
---@return number kib of the large ones
local function take_jobs(call, request, want, holder)
  local ids, count, kib, skipped = nil, 0, 0, 0
  while count < want and skipped < MAX_SKIPPED and kib < MAX_BATCH_KIB do
    local popped = ready.pop(call, fetch.stride(call, want - count), request.run_length)
    if not popped then
      break
    end
    local started, size = start(call, popped, holder)
    if count == 0 then
      ids = started
    else
      for i = 1, #started do
        ids[count + i] = started[i]
      end
    end
    count = #ids
    kib = kib + size
    skipped = skipped + (started[1] and 0 or 1)
    if not ready.may_have_any(call) then
      break
    end
  end
  return ids or {}, kib
end

--- Makes a new claim, if there is a job for it.
---@param call jobq.script.Call
---@param held jobq.script.Lease
---@param request jobq.SyncRequest
---@param number number
---@param reply jobq.SyncReply
---@return string[]? ids
---@return string? packed_ids in MessagePack
---@return string? details in MessagePack
function fetch.claim(call, held, request, number, reply)
  local available = ready.available(call)
  key_types.check_fetch_keys(call)
  local want = limits.room(call, fair_share(call, request, available))
  local ids, kib = take_jobs(call, request, want, lease.holder(request.worker, number))
  if not ids[1] then
    return
  end
  if available > 1 then -- A single job needs no sharing.
    fetch.count_returned(call, -#ids)
  end
  local ahead = #ids > request.need and #ids - request.need or 0
  local start_by = limits.spend_rates(call, #ids, request.start_within + ahead * request.job_time / 1000)
  local packed_ids = cmsgpack.pack(ids)
  local claim = lease.add(call, held, number, #ids, packed_ids)
  if start_by then
    claim.start_by = start_by
    reply.start_by = tonumber(start_by)
  end
  local most = request.needs_details and MAX_URGENT_JOBS or MAX_DETAILED_JOBS
  return ids, packed_ids, #ids <= most and kib == 0 and read_details(call, ids) or nil
end

return fetch
