-- How a loop that is over gives up its leases.
local core = require("jobq.core")
local round_trip = require("jobq.net.round_trip")
local runtime = require("jobq.runtime")

local leave = {}

--- Makes one sync on each source, and returns those that need another.
---@param context jobq.Context
---@param sources jobq.Source[]
---@param relay jobq.Relay
---@param collect fun()
---@return jobq.Source[]
local function try(context, sources, relay, collect)
  local syncs = {}
  for i, source in ipairs(sources) do
    local fields = { renewing = true }
    local _, _, unreported = context.claims:count(source.number)
    if unreported == 0 then -- One report may not take them all.
      fields.leaving = true
    end
    syncs[i] = source:sync(fields)
  end
  round_trip(context.router, syncs):receive()
  for i, source in ipairs(sources) do
    if not syncs[i].replies then
      source:fail()
    elseif source:succeed(syncs[i]).messages then
      relay:note(source.partition)
    end
  end
  collect()
  local remaining = {}
  for i, source in ipairs(sources) do
    local has_lease = syncs[i].replies and not syncs[i].fields.leaving
    if has_lease or source:has_claims() then
      table.insert(remaining, source)
    end
  end
  return remaining
end

--- Reports every outcome and ends each lease, until a deadline.
---@param context jobq.Context
---@param relay jobq.Relay is told of the partitions that have messages
---@param deadline number
---@param collect fun() takes in the results after each round trip
---@return jobq.Source[] remaining
function leave.sources(context, relay, deadline, collect)
  local sources = {}
  if not context.plan.connected then
    return sources
  end
  for _, source in ipairs(context.sources) do
    if source:has_claims() or not source.failing_since then
      table.insert(sources, source)
    end
  end
  while sources[1] and core.now() < deadline do
    sources = try(context, sources, relay, collect)
    if sources[1] and sources[1].failing_since then
      runtime.current().sleep(sources[1].due - core.now())
    end
  end
  return sources
end

--- A queue whose partitions have changed refuses this loop's syncs, but its first partition still has the lease.
---@param context jobq.Context
function leave.repartitioned(context)
  local requests = {}
  for _, queue in ipairs(context.queues) do
    local source = queue.sources[1]
    if queue:is_repartitioned() and source.born and not source:has_claims() then
      table.insert(requests, queue.partitions.list[1]:request("evict", { context.identity.worker }))
    end
  end
  round_trip(context.router, requests):receive()
end

return leave
