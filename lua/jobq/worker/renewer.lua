-- The program of the renewer thread (src/worker/renewer.c). It makes the steps that the worker's thread is late for,
-- on connections of its own. It renews leases, reports outcomes and hears of cancels, and never fetches.
local LeaseClient = require("jobq.worker.lease_client")
local Partitions = require("jobq.storage.partitions")
local Relay = require("jobq.storage.relay")
local Router = require("jobq.net.router")
local core = require("jobq.core")
local round_trip = require("jobq.net.round_trip")
local schema = require("jobq.storage.schema")

local LATE = 1.2 -- The worker's thread has this many intervals to make a step itself.
local LEAST_PAUSE = 0.005

--- Returns when a partition needs a step from this thread, and when it does while a slow handler runs. Delayed jobs and
--- schedules may then have nobody else to see to them.
---@param client jobq.LeaseClient
---@param started number
---@return number due
---@return number due_if_slow
local function due_times(client, started)
  if client.failing_since then
    return client.due, client.due
  end
  local stepped_at, due = client.claims:last_step(client.number)
  local late = math.max(stepped_at, started) + client.interval * LATE
  local _, running, unreported = client.claims:count(client.number)
  due = math.min(due, running + unreported > 0 and stepped_at + LeaseClient.CANCEL_INTERVAL or due)
  return late, math.min(late, math.max(due, stepped_at + LEAST_PAUSE))
end

---@param router jobq.Router
---@param clients jobq.LeaseClient[]
---@param state {news: boolean, slow: boolean, stuck: boolean}
---@param started number
local function renew(router, clients, state, started)
  local steps, stepping, now = {}, {}, core.now()
  for _, client in ipairs(clients) do
    local claims, due, due_if_slow = client.claims, due_times(client, started)
    -- A BLPOP of a worker that is held up would take the wake-up that an idle one needs.
    local blocked = state.slow and claims:swap_blocked(client.number, false)
    local _, running, unreported = claims:count(client.number)
    if blocked or state.news and running + unreported > 0 or now >= (state.slow and due_if_slow or due) then
      steps[#steps + 1], stepping[#stepping + 1] = client:step({ unblock = blocked or nil, renewing = true }), client
    end
  end
  round_trip(router, steps):receive()
  local mismatches, relay = {}, Relay.new(router, { once = true })
  for i, client in ipairs(stepping) do
    if not steps[i].replies then
      client:fail()
    elseif client:succeed(steps[i]).messages then
      relay:note(client.partition)
    end
    if steps[i].failure and steps[i].failure.code == "schema" then -- Redis may have lost the queue.
      mismatches[#mismatches + 1] =
        { partitions = client.partitions, partition = client.partition, refusal = steps[i].failure.message }
    end
  end
  schema.recover_all(router, mismatches)
  relay:turn() -- A parent must not wait for the slow job that came after its last child.
end

---@param claims table
---@param packed_plan string
---@return function main
return function(claims, packed_plan)
  local plan = core.unpack(packed_plan)
  plan.config.timeout = math.min(plan.config.timeout, math.max(plan.identity.lease / 4, 0.25))
  local router, clients, started = Router.new(plan.config), {}, core.now()
  for _, queue in ipairs(plan.queues) do
    local partitions = Partitions.new(router, queue.name, queue.partitions)
    for _, partition in ipairs(partitions.list) do
      clients[#clients + 1] = LeaseClient.new(#clients + 1, partition, claims, plan.identity)
      clients[#clients].partitions = partitions
    end
  end
  return function()
    while true do
      local first, first_if_slow = math.huge, math.huge
      for _, client in ipairs(clients) do
        local due, due_if_slow = due_times(client, started)
        first, first_if_slow = math.min(first, due), math.min(first_if_slow, due_if_slow)
      end
      local state = claims:await(first, first_if_slow)
      if not state then
        return
      elseif not pcall(renew, router, clients, state, started) then -- No answer of a server may end this thread.
        core.sleep(LeaseClient.CANCEL_INTERVAL)
      end
      if state.stuck and plan.supervisor then
        core.report_stuck(plan.supervisor)
      end
    end
  end
end
