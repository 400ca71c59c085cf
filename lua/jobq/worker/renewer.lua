-- The program of the renewer thread (src/worker/renewer.c). It makes the syncs that the worker's thread is late for,
-- on connections of its own. It renews leases, reports outcomes and hears of cancels, and never fetches.
local LeaseClient = require("jobq.worker.lease_client")
local Partitions = require("jobq.storage.partitions")
local Relay = require("jobq.queue.relay")
local Router = require("jobq.net.router")
local core = require("jobq.core")
local round_trip = require("jobq.net.round_trip")
local schema = require("jobq.storage.schema")

local LATE = 1.2 -- The worker's thread has this many intervals to make a sync itself.
local LEAST_PAUSE = 0.005

--- What src/worker/renewer.c says of the worker's thread. After a crash that waits for this one's report.
---@alias jobq.RenewerState {news: boolean, slow: boolean, stuck: boolean, crashed: boolean}

--- Returns when a partition needs a sync from this thread, and when it does while a slow handler runs. Delayed jobs and
--- schedules may then have nobody else to see to them.
---@param client jobq.LeaseClient
---@param started number
---@return number due
---@return number due_if_slow
local function due_times(client, started)
  if client.failing_since then
    return client.due, client.due
  end
  local synced_at, due = client.claims:last_sync(client.number)
  local late = math.max(synced_at, started) + client.interval * LATE
  local _, running, unreported = client.claims:count(client.number)
  if running + unreported > 0 then
    due = math.min(due, synced_at + LeaseClient.CANCEL_INTERVAL)
  end
  return late, math.min(late, math.max(due, synced_at + LEAST_PAUSE))
end

--- Returns the sync that a partition needs from this thread now, if any.
---@param client jobq.LeaseClient
---@param state jobq.RenewerState
---@param started number
---@return jobq.Sync?
local function sync_if_due(client, state, started)
  local claims = client.claims
  -- A BLPOP of a worker that is held up would take the wake-up that an idle one needs.
  if (state.slow or state.crashed) and claims:swap_blocked(client.number, false) then
    return client:sync({ renewing = true, unblock = true })
  end
  local due, due_if_slow = due_times(client, started)
  local _, running, unreported = claims:count(client.number)
  local has_news = state.news and running + unreported > 0
  if has_news or state.crashed or core.now() >= (state.slow and due_if_slow or due) then
    return client:sync({ renewing = true })
  end
end

---@param router jobq.Router
---@param leases {client: jobq.LeaseClient, partitions: jobq.Partitions}[]
---@param state jobq.RenewerState
---@param started number
local function renew(router, leases, state, started)
  local syncs, lease_of = {}, {}
  for _, lease in ipairs(leases) do
    local sync = sync_if_due(lease.client, state, started)
    if sync then
      table.insert(syncs, sync)
      lease_of[sync] = lease
    end
  end
  round_trip(router, syncs):receive()
  local mismatches = {}
  local relay = Relay.new(router, { once = true })
  for _, sync in ipairs(syncs) do
    local client = lease_of[sync].client
    if not sync.replies then
      client:fail()
    elseif client:succeed(sync).messages then
      relay:note(client.partition)
    end
    if sync.failure and sync.failure.code == "schema" then -- Redis may have lost the queue.
      table.insert(mismatches, {
        partitions = lease_of[sync].partitions,
        partition = client.partition,
        refusal = sync.failure.message,
      })
    end
  end
  schema.recover_all(router, mismatches)
  relay:turn() -- A parent must not wait for the slow job that came after its last child.
end

--- Tells whether a partition that answers has outcomes to hear.
---@param leases {client: jobq.LeaseClient}[]
---@return boolean
local function has_more_to_report(leases)
  for _, lease in ipairs(leases) do
    local client = lease.client
    if not client.failing_since and select(3, client.claims:count(client.number)) > 0 then
      return true
    end
  end
  return false
end

---@param claims table
---@param packed_plan string
---@return function main
return function(claims, packed_plan)
  local plan = core.unpack(packed_plan)
  plan.config.timeout = math.min(plan.config.timeout, math.max(plan.identity.lease / 4, 0.25))
  local router = Router.new(plan.config)
  local started = core.now()
  local leases = {}
  for _, queue in ipairs(plan.queues) do
    local partitions = Partitions.new(router, queue.name, queue.partitions)
    for _, partition in ipairs(partitions.list) do
      local client = LeaseClient.new(#leases + 1, partition, claims, plan.identity)
      table.insert(leases, { client = client, partitions = partitions })
    end
  end
  return function()
    while true do
      local first = math.huge
      local first_if_slow = math.huge
      for _, lease in ipairs(leases) do
        local due, due_if_slow = due_times(lease.client, started)
        first = math.min(first, due)
        first_if_slow = math.min(first_if_slow, due_if_slow)
      end
      local state = claims:await(first, first_if_slow)
      if not state then
        return
      elseif not pcall(renew, router, leases, state, started) then -- No answer of a server may end this thread.
        core.sleep(LeaseClient.CANCEL_INTERVAL)
      end
      if state.crashed then
        while has_more_to_report(leases) and pcall(renew, router, leases, state, started) do
        end
        return claims:end_crash()
      elseif state.stuck and plan.supervisor then
        core.report_stuck(plan.supervisor)
      end
    end
  end
end
