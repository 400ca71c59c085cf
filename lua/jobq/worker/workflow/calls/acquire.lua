-- job:acquire(limiter or {limiter, key, cost}, ...)
local check = require("jobq.util.check")
local limiters = require("jobq.queue.limiters.limiter")
local log = require("jobq.util.log")
local outcome = require("jobq.worker.outcome")

local MAX_LIMITERS = 8
local MAX_REPLAYED = 64 -- keys that a job may wait for at once, counting those of its earlier calls
local COST = check.whole(1)
local IS_FIELD = { true, true, true, key = true, cost = true }
local TOO_MUCH = "limiter '%s' has no room, and a replay would ask for more than the limits allow at once: "
  .. "put each job:acquire, with the work that it is for, in a step"

--- One call that a run has made, for as long as a replay would make it again.
---@alias jobq.Acquired {wants: jobq.Want[], grant?: string}

---@param workflow jobq.Workflow
---@param format string
---@param ... any
local function refuse(workflow, format, ...)
  workflow:stop(outcome.fatal("job:acquire: " .. format:format(...)))
end

--- Returns the first value that is given, even if that is false.
---@param value any
---@param ... any
---@return any
local function one_of(value, ...)
  if type(value) == "nil" and select("#", ...) > 0 then
    return one_of(...)
  end
  return value
end

---@param workflow jobq.Workflow
---@param given any
---@param position integer
---@return jobq.Want
local function read_want(workflow, given, position)
  local parts = getmetatable(given) == limiters.class and { given } or given
  if type(parts) ~= "table" or getmetatable(parts[1]) ~= limiters.class then
    refuse(workflow, "argument %d must be a limiter or {limiter, key, cost = n}, got %s", position, type(given))
  end
  for name in next, parts do
    if not IS_FIELD[name] then
      refuse(workflow, "argument %d has the unknown field '%s'", position, log.printable(outcome.describe(name)))
    end
  end
  local limiter, cost = parts[1], one_of(parts.cost, parts[3], 1)
  if type(parts.key) ~= "nil" and type(parts[2]) ~= "nil" or parts.cost and parts[3] then
    refuse(workflow, "limiter '%s' is given two keys or two costs", limiter.name)
  elseif not COST[2](cost) then
    local got = type(cost) == "number" and cost or type(cost)
    refuse(workflow, "limiter '%s': the cost must be %s, got %s", limiter.name, COST[1], got)
  elseif not workflow.store:can_reach(limiter) then
    refuse(workflow, "limiter '%s' is of a client with another prefix than the worker's", limiter.name)
  end
  local want, problem = limiters.want_of(limiter, one_of(parts.key, parts[2]), cost)
  return want or refuse(workflow, "%s", problem) --[[@as any]]
end

--- The order in which a waiter keeps its places; see src/scripts/features/limiters/turns.lua.
---@param a jobq.Want
---@param b jobq.Want
---@return boolean
local function is_narrower(a, b)
  if (a.key == "") ~= (b.key == "") then
    return a.key ~= ""
  elseif a.concurrency ~= b.concurrency then
    return (a.concurrency or math.huge) < (b.concurrency or math.huge)
  elseif a.n and b.n and a.n / a.per ~= b.n / b.per then
    return a.n / a.per < b.n / b.per
  end
  return a.gate < b.gate
end

--- Adds up the wants of some calls by gate.
---@param calls jobq.Acquired[]
---@return jobq.Want[] wants
---@return jobq.Want? excessive one that is above a limit
local function merge(calls)
  local wants, by_gate, excessive = {}, {}, nil
  for _, call in ipairs(calls) do
    for _, want in ipairs(call.wants) do
      local sum = by_gate[want.gate]
      if not sum then
        sum = { gate = want.gate, name = want.name, key = want.key, cost = 0 }
        sum.concurrency, sum.n, sum.per = want.concurrency, want.n, want.per
        by_gate[want.gate] = sum
        table.insert(wants, sum)
      end
      sum.cost = sum.cost + want.cost
      excessive = sum.cost > math.min(sum.concurrency or math.huge, sum.n or math.huge) and sum or excessive
    end
  end
  table.sort(wants, is_narrower)
  return wants, excessive
end

--- A job that waits runs again from its last step. It waits for all that it will then ask for, or it might never get
--- past this call.
---@param acquired jobq.Acquired[] with this call as the last
---@return jobq.Want[]|false|nil wants nil if this call is the only one, and false if that is too much
local function find_replayed(acquired)
  if not acquired[2] then
    return nil
  end
  local wants, excessive = merge(acquired)
  return not excessive and #wants <= MAX_REPLAYED and wants
end

---@param workflow jobq.Workflow
---@param ... jobq.Limiter|table
---@return true
return function(workflow, ...)
  workflow:stop()
  local count, given = select("#", ...), {}
  if count == 0 or count > MAX_LIMITERS then
    refuse(workflow, "it takes 1 to %d limiters, got %d", MAX_LIMITERS, count)
  end
  for position = 1, count do
    given[position] = read_want(workflow, (select(position, ...)), position)
  end
  local wants, excessive = merge({ { wants = given } })
  if excessive then
    local limit = math.min(excessive.concurrency or math.huge, excessive.n or math.huge)
    refuse(workflow, "limiter '%s': the cost %d is above its limit of %d", excessive.name, excessive.cost, limit)
  end
  table.insert(workflow.acquired, { wants = wants })
  for _, want in ipairs((merge(workflow.acquired))) do
    if want.cost > (want.concurrency or math.huge) then
      refuse(workflow, "limiter '%s': the job itself holds the slots that it would wait for", want.name)
    end
  end
  local ending, obstacle = workflow.store:acquire(workflow.acquired, find_replayed(workflow.acquired))
  if obstacle then
    refuse(workflow, TOO_MUCH, obstacle)
  end
  workflow:stop(ending)
  return true
end
