-- Reads a job's children. The parent knows their queues and how they have ended, and their partitions know the rest.
local Partition = require("jobq.storage.partition")
local core = require("jobq.core")
local placement = require("jobq.storage.placement")
local protocol = require("jobq.protocol.workflow")

local children = {}

local CHUNK = 250
local SAMPLE = 5

---@class jobq.ChildRecord
---@field queue string
---@field id string
---@field state string

--- One await, with the states that its parent has heard of from position `first` on.
---@alias jobq.AwaitPage {number: integer, state: jobq.Await, queues: string, heard: (string|false)[], more: boolean}

---@param partitions jobq.Partitions
---@param id string
---@param words integer[] the entry from which to look, the first position, and how many to read
---@return jobq.AwaitPage|false|nil page `{}` if there is no further await, and false if there is no such job
---@return string? message
---@return string? code
local function read_await(partitions, id, words)
  local reply, message, code = partitions:call(id, function(partition)
    return partition:request("children", { "await", id }, words)
  end)
  if type(reply) ~= "table" then
    return reply == false and {} or reply and false, message, code
  end
  return { number = reply[1], state = core.unpack(reply[2]), queues = reply[3], heard = reply[4], more = reply[5] == 1 }
end

--- Calls the script on one of the children's partitions. One that the queue no longer has knows nothing.
---@param router jobq.Router
---@param address string
---@param words (string|integer)[]
---@param positions? integer[]
---@return any[]? reply
---@return string? message
---@return string? code
local function ask(router, address, words, positions)
  local reply, message, code = router:call(Partition.at(router.config, address):request("children", words, positions))
  return code == "schema" and {} or reply, message, code
end

--- Appends the records of an await's children. One that has not been enqueued yet is left out.
---@param router jobq.Router
---@param await jobq.AwaitPage
---@param heard table<integer, string|false> by position
---@param positions integer[] in order
---@param records jobq.ChildRecord[]
---@return jobq.ChildRecord[]? records
---@return string? message
---@return string? code
local function describe(router, await, heard, positions, records)
  local state, states = await.state, {}
  local queues = placement.unpack(await.queues, positions[1] or 1, positions[#positions] or 0)
  for _, address in ipairs(state.targets) do
    local asked, queue = {}, address:match("%S+$")
    for _, position in ipairs(positions) do
      local is_settled = states[position] or heard[position] == "done" or heard[position] and state.final
      asked[#asked + 1] = queues[position] == queue and not is_settled and position or nil
    end
    if asked[1] then
      local reply, message, code = ask(router, address, { "states", state.family }, asked)
      if not reply then
        return nil, message, code
      end
      for i, position in ipairs(asked) do
        states[position] = reply[i]
      end
    end
  end
  for _, position in ipairs(positions) do
    local found = states[position] or heard[position] or state.rest or state.sealed and "lost"
    local id = protocol.child_id(state.family, position)
    records[#records + 1] = found and { queue = queues[position], id = id, state = found } or nil
  end
  return records
end

--- One page. A cursor is an await's entry and a position.
---@param partitions jobq.Partitions
---@param id string
---@param cursor? string
---@param limit integer
---@return {children: jobq.ChildRecord[], cursor?: string}|false|nil page false if there is no such job
---@return string? message
---@return string? code
function children.page(partitions, id, cursor, limit)
  local number, first = (cursor or "1:1"):match("^([1-9]%d?%d?%d?%d?):([1-9]%d?%d?%d?%d?%d?)$")
  if not number then
    return nil, "the cursor is not one that children returned", "invalid"
  end
  local records = {}
  number, first = tonumber(number), tonumber(first)
  while #records < limit do
    local await, message, code = read_await(partitions, id, { number, first, math.min(limit - #records, CHUNK) })
    if not (await and await.number) then
      return await and { children = records }, message, code
    end
    local positions, heard = {}, {}
    for i, state in ipairs(await.heard) do
      positions[i], heard[first + i - 1] = first + i - 1, state
    end
    message, code = select(2, describe(partitions.router, await, heard, positions, records))
    number, first = await.number, first + #positions
    if code then
      return nil, message, code
    elseif first > await.state.total and not await.more then
      return { children = records }
    elseif first > await.state.total then
      number, first = number + 1, 1
    end
  end
  return { children = records, cursor = number .. ":" .. first }
end

--- A few children of a job's latest await: some that have failed, and some that are live. Its cost does not grow with
--- their number.
---@param partitions jobq.Partitions
---@param id string
---@return jobq.ChildRecord[]? records
---@return string? message
---@return string? code
function children.unfinished(partitions, id)
  local await, message, code = read_await(partitions, id, { -1, 1, 0 })
  if not (await and await.number) then
    return not code and {} or nil, message, code
  end
  local positions, heard, live = {}, {}, 0
  for _, position in ipairs(await.state.failures or {}) do
    local page
    page, message, code = read_await(partitions, id, { await.number, position, 1 })
    positions[#positions + 1], heard[position] = position, page and page.heard and page.heard[1] or false
  end
  for _, address in ipairs(await.state.final and {} or await.state.targets) do
    local sample = {} ---@type any[]?
    if live < SAMPLE and not code then
      sample, message, code = ask(partitions.router, address, { "sample", await.state.family, SAMPLE - live })
      code = not sample and code or nil
    end
    for _, position in ipairs(sample or {}) do
      positions[#positions + 1], live = heard[tonumber(position)] == nil and tonumber(position) or nil, live + 1
    end
  end
  if code then
    return nil, message, code
  end
  table.sort(positions)
  return describe(partitions.router, await, heard, positions, {})
end

return children
