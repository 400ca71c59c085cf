-- Retries dead children. A child belongs to its parent, so that is first asked to wait for it again. A parent that has
-- died of it is revived, for which its own parent is asked in turn. If the caller dies half-way, a parent finds that
-- the child is not live, and counts it as lost.
local Partition = require("jobq.storage.partition")
local Partitions = require("jobq.storage.partitions")
local core = require("jobq.core")
local protocol = require("jobq.protocol.workflow")
local runtime = require("jobq.runtime")
local schema = require("jobq.storage.schema")

local PAUSE = 0.02
local MAX_IN_CALL = 100

--- What Redis returns for dead children: {their partition's address, its time, {id, death, jobq:parent} for each}.
---@alias jobq.Petitions {[1]: string, [2]: string, [3]: table[]}

--- Some dead children of one family, on one partition.
---@class jobq.Siblings
---@field family string
---@field address string
---@field since string
---@field parent_address string
---@field generation number
---@field positions string[]
---@field deaths string[] each one's id and time of death

---@param router jobq.Router
---@param address string
---@param entry string
---@param words string[]
---@return any reply
---@return string? message
---@return string? code
local function change(router, address, entry, words)
  local partition = Partition.at(router.config, address)
  local replies, message, code = schema.send_to_address(router, partition, partition:change(entry, words))
  return replies and replies[1], message, code
end

--- Sorts children by family. Ancestors come first, since retrying one may see to its descendants.
---@param all jobq.Petitions[]
---@return jobq.Siblings[]
local function sort_out(all)
  local list = {}
  for _, petitions in ipairs(all) do
    local by_family = {}
    for _, petition in ipairs(petitions[3]) do
      local family, position = protocol.parse_child_id(petition[1])
      local siblings = by_family[family or ""]
      if not siblings or #siblings.positions == MAX_IN_CALL then
        local generation, address = protocol.parse_parent(petition[3])
        siblings = { family = family, address = petitions[1], since = petitions[2], positions = {}, deaths = {} }
        siblings.parent_address = address or petitions[1]
        siblings.generation = tonumber(generation) or 0
        siblings.order = #list
        by_family[family or ""] = siblings
        table.insert(list, siblings)
      end
      table.insert(siblings.positions, position)
      table.insert(siblings.deaths, petition[1])
      table.insert(siblings.deaths, ("%.0f"):format(petition[2]))
    end
  end
  table.sort(list, function(a, b)
    return a.generation < b.generation or a.generation == b.generation and a.order < b.order
  end)
  return list
end

--- Calls `reopen` on the parent's partition. If an import has put its queue on another number of partitions, it looks
--- for the parent on each, and corrects `parent_address`.
---@param router jobq.Router
---@param siblings jobq.Siblings
---@param words string[]
---@return table? reply
---@return string? message
---@return string? code
local function reopen(router, siblings, words)
  local reply, message, code = change(router, siblings.parent_address, "reopen", words)
  if code ~= "schema" then
    return reply, message, code
  end
  local partitions = Partitions.new(router, siblings.parent_address:match("%S+$"))
  reply, message, code = partitions:refresh("read", router:deadline())
  if not reply then
    return nil, message, code
  end
  for _, partition in ipairs(partitions.list) do
    reply, message, code = change(router, partition.address, "reopen", words)
    if code ~= "schema" and not (reply and reply[1] == "parent_ended") then
      siblings.parent_address = partition.address
      return reply, message, code
    end
  end
  return { "parent_ended" }
end

--- Gets a parent to wait again for some children. Returns the round in which it does, or else "" and why it will not.
---@param router jobq.Router
---@param siblings jobq.Siblings
---@return string? round
---@return string? reason_or_message
---@return string? code
local function ask_parent(router, siblings)
  local words = { siblings.family, siblings.since, "", "", siblings.address }
  table.move(siblings.positions, 1, #siblings.positions, #words + 1, words)
  local deadline = router:deadline()
  while true do
    local reply, message, code = reopen(router, siblings, words)
    if not reply then
      return nil, message, code
    elseif reply[1] == "ok" then
      return ("%d"):format(reply[2])
    elseif reply[1] == "ask" then
      local parent = sort_out({ reply[2] })[1]
      local round
      round, message, code = ask_parent(router, parent)
      if not round or round == "" then
        return round, message, code
      end
      words[3] = round
      words[4] = parent.parent_address
    elseif reply[1] ~= "running" or core.now() > deadline then
      return "", reply[1] == "running" and "parent_running" or reply[1]
    else
      runtime.current().sleep(PAUSE)
    end
  end
end

--- Adds to `tally.changed` the children that are retried, and counts the others in it by reason.
---@param router jobq.Router
---@param all jobq.Petitions[]
---@param tally table<string, integer>
---@return true? ok
---@return string? message
---@return string? code
return function(router, all, tally)
  for _, siblings in ipairs(sort_out(all)) do
    local round, reason, code = ask_parent(router, siblings)
    if not round then
      return nil, reason, code
    end
    local words = { siblings.family, round, siblings.parent_address }
    table.move(siblings.deaths, 1, #siblings.deaths, #words + 1, words)
    local left, message
    left, message, code = change(router, siblings.address, "retry_children", words)
    if not left then
      return nil, message, code
    end
    tally.changed = tally.changed + #siblings.positions - left
    if left > 0 then
      reason = reason or "parent_ended"
      tally[reason] = (tally[reason] or 0) + left
    end
  end
  return true
end
