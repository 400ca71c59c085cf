-- Finds jobs that wait for each other in a circle: a parent waits for its children, and a child of an ordered group for
-- that group's head, which may be a blocked parent again. Only a parent's becoming blocked can close such a circle.
local log = require("jobq.util.log")

local circles = {}

local MAX_NAMED = 10

--- Calls an entry on the partition with an address. It returns false if that is gone, and nil if it cannot be reached.
---@alias jobq.CallAt fun(address: string, entry: string, words: (string|number)[]): any

--- A blocked job.
---@class jobq.Waiter
---@field address string
---@field id string
---@field from? jobq.Waiter the one that waits for it
---@field enqueued? number
---@field family? string

--- Adds to a list the blocked jobs that a blocked job waits for. Returns nil if a partition cannot be reached.
---@param call_at jobq.CallAt
---@param waiter jobq.Waiter
---@param found jobq.Waiter[]
---@return true?
local function add_awaited(call_at, waiter, found)
  local parent = call_at(waiter.address, "waits_for", { "parent", waiter.id })
  if not parent then
    return parent == false or nil
  end
  waiter.enqueued = parent[1]
  waiter.family = parent[2]
  for _, address in ipairs(parent[3]) do
    local cursor = "0"
    repeat
      local page = call_at(address, "waits_for", { "children", waiter.family, cursor })
      if page == nil then
        return nil
      end
      for _, id in ipairs(page and page[1] or {}) do
        table.insert(found, { address = address, id = id, from = waiter })
      end
      cursor = page and page[2] or "0"
    until cursor == "0"
  end
  return true
end

--- Returns the shortest circle through a job, in which each waits for the next; or false if there is none.
---@param call_at jobq.CallAt
---@param first jobq.Waiter
---@return jobq.Waiter[]|false|nil
local function find_circle(call_at, first)
  local found, is_seen = { first }, {}
  for position, waiter in ipairs(found) do
    if position > 1 and waiter.address == first.address and waiter.id == first.id then
      local circle = {}
      local before = waiter.from
      while before do
        table.insert(circle, 1, before)
        before = before.from
      end
      return circle
    end
    local name = waiter.address .. " " .. waiter.id
    if not (is_seen[name] or add_awaited(call_at, waiter, found)) then
      return nil
    end
    is_seen[name] = true
  end
  return false
end

---@param circle jobq.Waiter[]
---@param first integer
---@return string
local function describe(circle, first)
  local names = {}
  for i = 0, math.min(#circle, MAX_NAMED) do
    local waiter = circle[(first + i - 1) % #circle + 1]
    names[i + 1] = ("%s of queue %s"):format(log.printable(waiter.id), waiter.address:match("%S+$"))
  end
  local rest = #circle > MAX_NAMED and (", and so on, %d jobs in all"):format(#circle) or ""
  return "it waits in a circle of children and ordered groups: " .. table.concat(names, " waits for ") .. rest
end

--- Makes the newest parent of a circle through a job dead. Any two clients pick the same one.
---@param call_at jobq.CallAt
---@param address string
---@param id string
---@return boolean? found nil if a partition could not be reached
function circles.break_one(call_at, address, id)
  local circle = find_circle(call_at, { address = address, id = id })
  if not circle then
    return circle
  end
  local newest = 1
  for i, waiter in ipairs(circle) do
    local other = circle[newest]
    if waiter.enqueued > other.enqueued or waiter.enqueued == other.enqueued and waiter.id > other.id then
      newest = i
    end
  end
  return call_at(circle[newest].address, "break_circle", { circle[newest].family, describe(circle, newest) }) and true
end

return circles
