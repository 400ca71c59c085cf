-- The scripts that read and change groups. On a failure each returns nil, a message and a code.
local Relay = require("jobq.storage.relay")
local core = require("jobq.core")
local positions = require("jobq.protocol.positions")
local record = require("jobq.storage.record")
local settings = require("jobq.storage.settings")

local groups = {}

local MAX_CURSOR = 8192

--- Times are in microseconds.
---@class jobq.GroupState
---@field waiting integer
---@field delayed integer
---@field running integer
---@field paused boolean
---@field oldest_age number
---@field own table<string, number> its overrides, as they are stored
---@field ordered? boolean
---@field head? string the id that the others are behind, or that is next
---@field held? boolean it is ordered, and its head is running or waits for another run
---@field full? boolean it is running as many jobs as it may
---@field throttled_for? number
---@field rate_wait? number

---@param partitions jobq.Partitions
---@param name string
---@param build fun(partition: jobq.Partition): jobq.Request
---@param intent? jobq.Intent
local function call(partitions, name, build, intent)
  return partitions:with_schema(intent or "read", function(deadline)
    local partition = partitions:of_group(name)
    return partition, partitions.router:call(build(partition), deadline)
  end)
end

---@param partitions jobq.Partitions
---@param name string
---@return jobq.GroupState?
---@return string? message
---@return string? code
function groups.state(partitions, name)
  local reply, message, code = call(partitions, name, function(partition)
    return partition:request("group", { name })
  end)
  return reply and core.unpack(reply), message, code
end

---@param partitions jobq.Partitions
---@param name string
---@param stored table<string, number|false>
---@return true?
---@return string? message
---@return string? code
function groups.change(partitions, name, stored)
  local reply, message, code = call(partitions, name, function(partition)
    return partition:request("configure_group", { name, settings.to_text(stored) })
  end, "force")
  if not reply then
    return nil, message, code
  end
  return true
end

---@param partitions jobq.Partitions
---@param name string
---@param state "waiting"|"delayed"
---@param progress? fun(count: integer)
---@return integer? count
---@return string? message
---@return string? code
function groups.purge(partitions, name, state, progress)
  local count, cursor, has_posted = 0, "", false
  repeat
    local reply, message, code = call(partitions, name, function(partition)
      return partition:change("purge", { cursor, state, name })
    end)
    if not reply then
      return nil, message, code
    end
    count, cursor, has_posted = count + reply[1], reply[2], has_posted or reply[3] == "posted"
    if progress then
      progress(count)
    end
  until cursor == ""
  if has_posted then
    Relay.drain(partitions.router, partitions:of_group(name))
  end
  return count
end

---@param partitions jobq.Partitions
---@param name string
---@param page {state: "waiting"|"delayed"|"both", cursor?: string, limit: integer, to_record?: function}
---@return {jobs: jobq.Record[], cursor?: string}?
---@return string? message
---@return string? code
function groups.jobs(partitions, name, page)
  if page.cursor and (#page.cursor > MAX_CURSOR or not page.cursor:find("^%d+:%d:[%w_.:-]*$")) then
    return nil, "the cursor is not one that list returned", "invalid"
  end
  local reply, message, code = call(partitions, name, function(partition)
    return partition:request("list", { page.state, page.cursor or "", page.limit, name })
  end)
  if not reply then
    return nil, message, code
  end
  local jobs = {}
  for i, entry in ipairs(reply[1]) do
    jobs[i] = (page.to_record or record.new)(entry)
  end
  return { jobs = jobs, cursor = reply[2] ~= "" and reply[2] or nil }
end

--- Only groups whose names contain `text`. A page looks at about `reach` groups, so it can be short, or empty.
---@alias jobq.GroupSearch {text: string, reach: integer}

--- Merges the partitions' pages. A cursor is the position of a group, which means the same on each of them.
---@param partitions jobq.Partitions
---@param cursor? string
---@param limit integer
---@param search? jobq.GroupSearch
---@return {groups: table[], cursor?: string}?
---@return string? message
---@return string? code
function groups.page(partitions, cursor, limit, search)
  if cursor and (#cursor > MAX_CURSOR or not cursor:find("^%-?%d+:[%w_.-]+$")) then
    return nil, "the cursor is not one that groups returned", "invalid"
  end
  local reach = search and math.ceil(search.reach / #partitions.list) or limit
  local replies, message, code = partitions:each("groups", { cursor or "", limit, search and search.text or "", reach })
  if not replies then
    return nil, message, code
  end
  local rows, found = {}, {}
  for _, reply in ipairs(replies) do
    for _, row in ipairs(reply) do
      rows[#rows + 1], row.member, row.score = row, row[1], -row[2]
    end
  end
  table.sort(rows, positions.is_before)
  for i, row in ipairs(rows) do
    local name, _, position, waiting, running, paused = (table.unpack or unpack)(row)
    if i > limit or not waiting then -- Nothing is known beyond the place where one partition's page ended.
      return { groups = found, cursor = position }
    end
    found[i] = { name = name, waiting = waiting, running = running, paused = paused == 1 }
  end
  return { groups = found }
end

return groups
