-- Finds the queues that are in trouble among many. A script for each would take too long, so plain commands sort out
-- those that cannot be.
local core = require("jobq.core")
local health = require("jobq.inspect.health")
local measure = require("jobq.queue.stats").measure
local round_trip = require("jobq.net.round_trip")

local STALLED, BEHIND, HAS_DEAD, STOPPED, WELL = 1, 2, 3, 4, 5
local BEHIND_SECONDS = 60
local MAX_MEASURED = 100

---@param stats table
---@return integer
local function rank_of(stats)
  if stats.paused or stats.throttled_until then
    return STOPPED
  elseif health.lacks_worker(stats) then
    return STALLED
  elseif stats.oldest_age > BEHIND_SECONDS then
    return BEHIND
  end
  return stats.dead > 0 and HAS_DEAD or (stats.paused_groups or stats.held_groups) and STOPPED or WELL
end

--- Returns the rank of a queue with one partition, or nothing if its figures have to be read.
---@param partition jobq.Partition
---@param replies? any[] its shape and settings, and whether it has work, dead jobs and workers; its first
--- delayed job, and the time
---@return integer?
local function guess_rank(partition, replies)
  if not (replies and type(replies[1]) == "table" and partition:has_schema(replies[1][1])) then
    return nil
  elseif (replies[1][2] or ""):find("paused=") then
    return STOPPED
  elseif (replies[1][2] or ""):find("throttled=") then
    return nil
  end
  local first_due = type(replies[5]) == "table" and tonumber(replies[5][2]) or math.huge
  if replies[2] == 0 and first_due > replies[6][1] * 1e6 + replies[6][2] then
    return replies[3] == 1 and HAS_DEAD or WELL
  end
  return replies[4] == 0 and STALLED or nil
end

--- Returns the names with the worst first, and otherwise in their order.
---@param client jobq.Client
---@param names string[] sorted
---@return string[]
return function(client, names)
  local requests, queues, ranks, measured = {}, {}, {}, 0
  for i, name in ipairs(names) do
    queues[i] = client:queue(name)
    local partition = queues[i]._partitions.list[1]
    local keys, base = partition.keys, partition.keys.base
    local bytes = core.command({ "HMGET", keys.meta, "shape", "settings" })
      .. core.command({ "EXISTS", keys.queue, base .. "ranked", base .. "grouped", keys.running })
      .. core.command({ "EXISTS", keys.dead })
      .. core.command({ "EXISTS", keys.leases })
      .. core.command({ "ZRANGE", keys.delayed, "0", "0", "WITHSCORES" })
      .. core.command({ "TIME" })
    requests[i] = { slot = partition.slot, bytes = bytes, count = 6 }
  end
  round_trip(client._router, requests):receive()
  for i, name in ipairs(names) do
    local list = queues[i]._partitions.list
    ranks[name] = not list[2] and guess_rank(list[1], requests[i].replies) or nil
    if not ranks[name] and measured < MAX_MEASURED then
      local stats = measure(queues[i])
      ranks[name] = stats and rank_of(stats) or STALLED
      measured = measured + 1
    end
  end
  local sorted = table.move(names, 1, #names, 1, {})
  table.sort(sorted, function(a, b)
    local first, second = ranks[a] or WELL, ranks[b] or WELL
    return first < second or first == second and a < b
  end)
  return sorted
end
