-- Reads a job's children. The parent knows their queues and how they have ended, and their partitions know the rest.
local Partition = require("jobq.storage.partition")
local awaited = require("jobq.queue.awaited")
local by_id = require("jobq.queue.by_id")
local core = require("jobq.core")
local cursor = require("jobq.storage.cursor")
local list = require("jobq.queue.list")
local placement = require("jobq.queue.placement")
local protocol = require("jobq.protocol.workflow")
local schema = require("jobq.storage.schema")

local children = { methods = {} }

local CHUNK = 250
local SAMPLE = 5
local CURSOR = { method = "children", first_part = 1, last_part = 99999, position = "^[1-9]%d?%d?%d?%d?%d?$" }

---@class jobq.ChildRecord
---@field queue string
---@field id string
---@field state string
---@field name? string unless the names of its await take much room

--- One await, with the states that its parent has heard of from position `first` on.
---@alias jobq.AwaitPage {number: integer, state: jobq.Await, queues: string, heard: (string|false)[], more: boolean,
--- shape?: string}

---@param partitions jobq.Partitions
---@param id string
---@param words integer[] the entry from which to look, the first position, and how many to read
---@return jobq.AwaitPage|false|nil page `{}` if there is no further await, and false if there is no such job
---@return string? message
---@return string? code
local function read_await(partitions, id, words)
  local reply, message, code =
    partitions:call({ script = "children", words = { "await", id, words[1], words[2], words[3] }, id = id })
  if reply == nil then
    return nil, message, code
  elseif reply == false then
    return {}
  elseif type(reply) ~= "table" then
    return false
  end
  local page = { number = reply[1], state = core.unpack(reply[2]), queues = reply[3], heard = reply[4] }
  page.more = reply[5] == 1
  page.shape = type(page.state.shape) == "string" and page.state.shape or reply[6] or nil
  return page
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
  local partition = Partition.at(router.config, address)
  local replies, message, code =
    schema.send_to_address(router, partition, partition:request("children", words, positions))
  if code == "schema" then
    return {}
  end
  return replies and replies[1], message, code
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
    local asked = {}
    local queue = address:match("%S+$")
    for _, position in ipairs(positions) do
      local is_settled = states[position] or heard[position] == "done" or heard[position] and state.final
      if queues[position] == queue and not is_settled then
        asked[#asked + 1] = position
      end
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
  local name_at = awaited.names_of(await.shape)
  for _, position in ipairs(positions) do
    local found = states[position] or heard[position] or state.rest or state.sealed and "lost"
    if found then
      local id = protocol.child_id(state.family, position)
      records[#records + 1] = { queue = queues[position], id = id, state = found, name = name_at(position) }
    end
  end
  return records
end

--- One page. Its cursor has an await's entry and a position.
---@param partitions jobq.Partitions
---@param id string
---@param from? string a cursor
---@param limit integer
---@return jobq.EntryPage|false|nil page false if there is no such job
---@return string? message
---@return string? code
local function read_page(partitions, id, from, limit)
  local start, problem, invalid = cursor.read(from, CURSOR)
  if not start then
    return nil, problem, invalid
  end
  local records = {}
  local number = start.part
  local first = tonumber(start.position) or 1
  while #records < limit do
    local await, message, code = read_await(partitions, id, { number, first, math.min(limit - #records, CHUNK) })
    if not await then
      return await, message, code
    elseif not await.number then
      return { entries = records }
    end
    local positions, heard = {}, {}
    for i, state in ipairs(await.heard) do
      positions[i] = first + i - 1
      heard[positions[i]] = state
    end
    local described
    described, message, code = describe(partitions.router, await, heard, positions, records)
    if not described then
      return nil, message, code
    end
    number = await.number
    first = first + #positions
    if first > await.state.total then
      if not await.more then
        return { entries = records }
      end
      number = number + 1
      first = 1
    end
  end
  return { entries = records, cursor = cursor.write(number, first) }
end

--- q:children, with their job names.
---@param self jobq.Queue
---@param given string|integer
---@param options? table `cursor` and `limit`
function children.page(self, given, options)
  local from, limit = list.options(options)
  local page, message, code = by_id.run(self, given, "job", function(partitions, id)
    return read_page(partitions, id, from, limit)
  end)
  if not page then
    return nil, message, code
  end
  return page.entries, page.cursor
end

--- Not every child's name can be found cheaply, so this promises none.
---@param self jobq.Queue
---@param given string|integer
---@param options? {cursor?: string, limit?: integer}
function children.methods.children(self, given, options)
  local records, cursor_or_message, code = children.page(self, given, options)
  if not records then
    return nil, cursor_or_message, code
  end
  for _, child in ipairs(records) do
    child.name = nil
  end
  return records, cursor_or_message
end

--- The positions of a few of an await's live children.
---@param router jobq.Router
---@param state jobq.Await
---@return integer[]? positions
---@return string? message
---@return string? code
local function sample_live(router, state)
  local positions = {}
  for _, address in ipairs(state.targets) do
    if state.final or #positions >= SAMPLE then
      break
    end
    local sample, message, code = ask(router, address, { "sample", state.family, SAMPLE - #positions })
    if not sample then
      return nil, message, code
    end
    for _, position in ipairs(sample) do
      positions[#positions + 1] = tonumber(position)
    end
  end
  return positions
end

--- A few children of a job's latest await: some that have failed, and some that are live. Its cost does not grow with
--- their number.
---@param queue {_partitions: jobq.Partitions}
---@param id string
---@return jobq.ChildRecord[]? records
---@return string? message
---@return string? code
function children.unfinished(queue, id)
  local partitions = queue._partitions
  local await, message, code = read_await(partitions, id, { -1, 1, 0 })
  if code then
    return nil, message, code
  elseif not (await and await.number) then
    return {}
  end
  local positions, heard = {}, {}
  for _, position in ipairs(await.state.failures or {}) do
    local page
    page, message, code = read_await(partitions, id, { await.number, position, 1 })
    if code then
      return nil, message, code
    end
    positions[#positions + 1] = position
    heard[position] = page and page.heard and page.heard[1] or false
  end
  local live
  live, message, code = sample_live(partitions.router, await.state)
  if not live then
    return nil, message, code
  end
  for _, position in ipairs(live) do
    if heard[position] == nil then
      positions[#positions + 1] = position
    end
  end
  table.sort(positions)
  return describe(partitions.router, await, heard, positions, {})
end

return children
