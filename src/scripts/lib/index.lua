-- The hash `running`, which says who holds an id.
--
-- Keeping it is a quarter of what a fetched job costs Redis. So while one worker is alone in holding jobs, its large
-- claims are left out, and `meta` names that worker under `unindexed`. That worker looks for repeated ids itself, and
-- every script that reads the hash calls `catch_up` first.
local lease = require("lib.lease")
local q = require("lib.queue")
local keys = q.keys

local index = {}

-- A value this long turns a hash into a table at once; until then every field that is added scans the others.
local LONG_VALUE = ("-"):rep(65)

--- An id is listed twice only if its details vanished and it was enqueued again, or another program pushed it.
---@param id string
---@param holder string
---@return boolean free
function index.add(id, holder)
  local free = redis.call("HSETNX", keys.running, id, holder) == 1
  if not free then
    q.count("lost")
  end
  return free
end

--- Undoes a claim on ids that were running already, or that the batch has twice.
---@param ids string[]
---@param held jobq.script.Lease
---@return string[]
local function without_repeats(ids, held)
  local holders, kept, taken = lease.holders(held), {}, {}
  for _, id in ipairs(ids) do
    if holders[id] then
      redis.call("HSET", keys.running, id, holders[id])
    elseif id ~= "" and not taken[id] then
      kept[#kept + 1], taken[id] = id, true
    end
  end
  q.count("lost", #ids - #kept)
  return kept
end

--- The same as `add` for many ids, in one command.
---@param ids string[]
---@param held jobq.script.Lease
---@param holder string
---@return string[] free
function index.add_all(ids, held, holder)
  local fields = { "", LONG_VALUE }
  for i = 1, #ids do
    fields[2 * i + 1] = ids[i]
    fields[2 * i + 2] = holder
  end
  local added = redis.call("HSET", keys.running, unpack(fields))
  redis.call("HDEL", keys.running, "")
  return added == #ids + 1 and ids or without_repeats(ids, held)
end

--- Whether the worker's next claim may be left out, which is then noted.
---@param held jobq.script.Lease
---@return boolean
function index.defer(held)
  local own = 0
  for _, claim in ipairs(held.claims) do
    own = own + (claim.unindexed and 0 or select(2, claim.verdicts:gsub("%.", "")))
  end
  if redis.call("HLEN", keys.running) ~= own then
    return false
  elseif not q.unindexed then
    q.unindexed = held.worker
    redis.call("HSET", keys.meta, "unindexed", held.worker)
  end
  return true
end

--- Adds the claims that were left out.
---@param own? jobq.script.Lease the calling worker's, which is newer than what is stored
function index.catch_up(own)
  if not q.unindexed then
    return
  end
  local held = own and own.worker == q.unindexed and own or lease.read(q.unindexed)
  q.read("HLEN", keys.running)
  q.ignore_memory_limit()
  redis.call("HSET", keys.running, "", LONG_VALUE)
  for _, claim in ipairs(held.claims) do
    if claim.unindexed then
      local ids, holder = lease.ids(held, claim), lease.holder(held.worker, q.digits(claim.number))
      claim.unindexed = nil
      claim.verdicts = claim.verdicts:gsub("()%.", function(position)
        return not index.add(ids[position], holder) and "m"
      end)
    end
  end
  redis.call("HDEL", keys.running, "")
  redis.call("HDEL", keys.meta, "unindexed")
  q.unindexed = nil
  if held ~= own and not held.fresh then
    lease.write(held)
  end
end

return index
