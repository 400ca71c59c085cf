-- The children's side of job:await. A family is the children of one await on one partition. The hash children:FAMILY
-- has the round of each that is live. The hash family:FAMILY has the parent's address and how the others ended, so that
-- a child which is sent twice is enqueued once. It expires soon after the parent has heard of them all.
local outbox = require("lib.workflow.outbox")
local partition = require("lib.partition")
local protocol = require("jobq.protocol.workflow")
local variadic = require("lib.variadic")
local keys = partition.workflow_keys

-- LIFE is how long an idle family is kept, in milliseconds. A slice of children is refused if it is older than that.
local family = { LIFE = 10000 }

local ERROR_PART = 500
local MAX_IN_MESSAGE = 1000

--- Children of one family that have ended in this script, and fit into one message.
---@class jobq.script.Ended
---@field name string
---@field positions string[]
---@field endings string[]
---@field words string[] each position, and its ending without the result or the error
---@field bytes number

local batches, ended = {}, {} ---@type jobq.script.Ended[], table<string?, jobq.script.Ended> the latest by family

--- Tells whether a family has live children, or messages that are not delivered.
---@param name string
---@return boolean
function family.is_busy(name)
  return redis.call("EXISTS", keys.children .. name) == 1
    or (tonumber(redis.call("HGET", keys.family .. name, "messages")) or 0) > 0
end

---@param name string
local function expire_if_idle(name)
  if not family.is_busy(name) then
    redis.call("PEXPIRE", keys.family .. name, family.LIFE)
  end
end

--- Records live children.
---@param name string
---@param parent string the address of its partition
---@param words (string|number)[] positions and rounds in turn
function family.join(name, parent, words)
  if words[1] then
    local indexed = require("lib.indexed")
    indexed.hset(keys.children .. name, words)
    redis.call("HSET", keys.family .. name, "parent", parent)
    indexed.expect_fields(keys.family .. name, #words / 2)
    redis.call("PERSIST", keys.family .. name)
  end
end

--- Makes a dead child that is being revived one of its family again, so that its parent hears if it succeeds.
---@param job jobq.script.Job
function family.rejoin(job)
  local name, position = protocol.parse_child_id(job.id)
  local _, parent = protocol.parse_parent(name and redis.call("HGET", job.key, "jobq:parent") or "")
  if name and parent then
    local round = (redis.call("HGET", keys.family .. name, position) or ""):match("^f(%d+):")
    family.join(name, parent, { position, round or "0" })
  end
end

--- The end of an error is kept too, since that is where a parent's error has the first cause.
---@param text string
---@return string
local function shorten(text)
  return #text <= 2 * ERROR_PART and text or text:sub(1, ERROR_PART) .. " ... " .. text:sub(-ERROR_PART)
end

--- Notes the end of a job, if it is a child.
---@param id string
---@param state string
---@param text? string its result, or its error
function family.note_end(id, state, text)
  local name, position = protocol.parse_child_id(id)
  local start, children = protocol.ENDING.done, ended[name]
  if name and state ~= "done" then
    local round = redis.call("HGET", keys.children .. name, position)
    start, text = round and protocol.ENDING.failed .. round .. ":" .. state .. ":", text and shorten(text)
  end
  if not (name and start) then
    return
  elseif not children or #children.positions == MAX_IN_MESSAGE then
    children = { name = name, positions = {}, endings = {}, words = {}, bytes = 0 }
    ended[name], batches[#batches + 1], partition.write_families = children, children, family.commit
  end
  local count = #children.positions + 1
  children.positions[count], children.endings[count] = position, text and start .. text or start
  children.words[2 * count - 1], children.words[2 * count] = position, start
  children.bytes = children.bytes + (text and #text or 0)
end

---@param children jobq.script.Ended
local function report(children)
  local name, key = children.name, keys.family .. children.name
  local parent, is_closed = unpack(redis.call("HMGET", key, "parent", "closed"))
  if redis.call("HDEL", keys.children .. name, unpack(children.positions)) == 0 or not parent or is_closed then
    return expire_if_idle(name)
  end
  variadic("HSET", key, children.words)
  redis.call("HINCRBY", key, "messages", "1")
  local id = outbox.id(protocol.MESSAGE.ended, name, 10 + #children.positions + children.bytes / 1000)
  outbox.post(id, { parent }, { children.positions, children.endings })
end

--- Writes the ends that were noted, with one message to each parent.
function family.commit()
  for _, children in ipairs(batches) do
    report(children)
  end
  ended, batches = {}, {}
end

--- Notes that the parent has had a message.
---@param name string
function family.delivered(name)
  redis.call("HINCRBY", keys.family .. name, "messages", "-1")
  expire_if_idle(name)
end

--- Notes that the parent has ended. The family then takes no more children, and sends no more messages.
---@param name string
function family.close(name)
  redis.call("HSET", keys.family .. name, "closed", "1")
  expire_if_idle(name)
end

--- Returns the ids of some live children.
---@param name string
---@param count number
---@return string[]
function family.sample(name, count)
  local ids = redis.call("HRANDFIELD", keys.children .. name, count)
  for i, position in ipairs(ids) do
    ids[i] = protocol.child_id(name, position + 0)
  end
  return ids
end

return family
