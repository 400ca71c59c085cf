-- The children's side of job:await. A family is the children of one await on one partition. The hash children:FAMILY
-- has the round of each that is live. The hash family:FAMILY has the parent's address and how the others ended, so that
-- a child which is sent twice is enqueued once. It expires soon after the parent has heard of them all.
local commands = require("store.commands")
local indexed = require("store.indexed")
local messages = require("features.workflow.messages")
local parent = require("features.workflow.parent")
local protocol = require("jobq.protocol.workflow")
local workflow_keys = require("features.workflow.keys")

-- LIFE is how long an idle family is kept, in milliseconds. A slice of children is refused if it is older than that.
local family = { LIFE = 10000 }

local ERROR_PART = 500
local MAX_IN_MESSAGE = 1000

--- Children of one family that have ended in this call, and fit into one message.
---@class jobq.script.Ended
---@field name string
---@field positions string[]
---@field endings string[]
---@field words string[] each position, and its ending without the result or the error
---@field bytes number
---@field has_undone? boolean one of them cannot be retried, because its undos are enqueued

--- Tells whether a family has live children, or messages that are not delivered.
---@param call jobq.script.Call
---@param name string
---@return boolean
function family.is_busy(call, name)
  local keys = workflow_keys.of(call)
  return redis.call("EXISTS", keys.children .. name) == 1
    or (tonumber(redis.call("HGET", keys.family .. name, "messages")) or 0) > 0
end

---@param call jobq.script.Call
---@param name string
local function expire_if_idle(call, name)
  if not family.is_busy(call, name) then
    redis.call("PEXPIRE", workflow_keys.of(call).family .. name, family.LIFE)
  end
end

--- Records live children.
---@param call jobq.script.Call
---@param name string
---@param address string of the parent's partition
---@param words (string|number)[] positions and rounds in turn
function family.join(call, name, address, words)
  if words[1] then
    local keys = workflow_keys.of(call)
    indexed.hset(keys.children .. name, words)
    redis.call("HSET", keys.family .. name, "parent", address)
    indexed.expect_fields(keys.family .. name, #words / 2)
    redis.call("PERSIST", keys.family .. name)
  end
end

--- A parent's consent to the retry of its dead child.
---@class jobq.script.Consent
---@field round string in which it waits for the child
---@field address string at which it was found. An import can have moved it since the child was sent

--- Makes a dead child that is being revived one of its family again, in the round that its parent has named.
---@param call jobq.script.Call
---@param job jobq.script.Job
function family.rejoin(call, job)
  local name, position = protocol.parse_child_id(job.id)
  local _, address = protocol.parse_parent(name and redis.call("HGET", job.key, "jobq:parent") or "")
  if name and address then
    local consent = job.consent or { round = "0", address = address }
    family.join(call, name, consent.address, { position, consent.round })
  end
end

--- The end of an error is kept too, since that is where a parent's error has the first cause. No character is split.
---@param text string
---@return string
local function shorten(text)
  if #text <= 2 * ERROR_PART then
    return text
  end
  local start = text:sub(1, ERROR_PART):gsub("[\192-\255][\128-\191]*$", "")
  return start .. " ... " .. text:sub(-ERROR_PART):gsub("^[\128-\191]+", "")
end

--- Returns the batch that has room for one more ending of a family.
---@param call jobq.script.Call
---@param name string
---@return jobq.script.Ended
local function batch_of(call, name)
  call.ended_children = call.ended_children or { latest = {} }
  local batches = call.ended_children
  local batch = batches.latest[name]
  if not batch or #batch.positions == MAX_IN_MESSAGE then
    batch = { name = name, positions = {}, endings = {}, words = {}, bytes = 0 }
    batches.latest[name] = batch
    batches[#batches + 1] = batch
  end
  return batch
end

--- Notes the end of a job, if it is a child.
---@param call jobq.script.Call
---@param id string
---@param state string
---@param text? string its result, or its error
---@param is_undone? any
function family.note_end(call, id, state, text, is_undone)
  local name, position = protocol.parse_child_id(id)
  if not name then
    return
  end
  local start = protocol.ENDING.done
  if state ~= "done" then
    local round = redis.call("HGET", workflow_keys.of(call).children .. name, position)
    if not round then
      return
    end
    start = protocol.ENDING.failed .. round .. ":" .. state .. ":"
    text = text and shorten(text)
  end
  local batch = batch_of(call, name)
  local count = #batch.positions + 1
  batch.positions[count] = position
  batch.endings[count] = text and start .. text or start
  batch.words[2 * count - 1], batch.words[2 * count] = position, start
  batch.bytes = batch.bytes + (text and #text or 0)
  if is_undone then
    batch.has_undone = true
  end
end

--- Writes how some children have ended, and returns the address of their parent if that has to hear of it.
---@param call jobq.script.Call
---@param batch jobq.script.Ended
---@return string?
local function write_endings(call, batch)
  local keys = workflow_keys.of(call)
  local key = keys.family .. batch.name
  local address, is_closed = unpack(redis.call("HMGET", key, "parent", "closed"))
  local were_live = redis.call("HDEL", keys.children .. batch.name, unpack(batch.positions)) > 0
  if were_live and address and not is_closed then
    commands.variadic("HSET", key, batch.words)
    return address
  end
end

--- Writes the ends that were noted, with one message to each parent. While a budget lasts, a parent on this partition
--- is told at once instead, unless a key of its own is damaged: a message waits until that is mended.
---@param call jobq.script.Call
---@param budget? number only a caller in whose hands no job is between two states may give one
function family.commit(call, budget)
  local batches, here = call.ended_children or {}, budget and call:address()
  call.ended_children = nil
  for _, batch in ipairs(batches) do
    local name, address = batch.name, write_endings(call, batch)
    local news = { batch.positions, batch.endings, batch.has_undone }
    local weight = messages.LEAST_WEIGHT + #batch.positions + batch.bytes / 1000
    if not address then
      expire_if_idle(call, name)
    elseif address == here and budget > 0 and pcall(parent.tell, call, name, news, call:unique_time()) then
      budget = budget - weight
      expire_if_idle(call, name)
    else
      redis.call("HINCRBY", workflow_keys.of(call).family .. name, "messages", "1")
      messages.post(call, messages.id(protocol.MESSAGE.ended, name, weight, call:unique_time()), { address }, news)
    end
  end
end

--- Notes that the parent has had a message.
---@param call jobq.script.Call
---@param name string
function family.delivered(call, name)
  redis.call("HINCRBY", workflow_keys.of(call).family .. name, "messages", "-1")
  expire_if_idle(call, name)
end

--- Notes that the parent has ended. The family then takes no more children, and sends no more messages.
---@param call jobq.script.Call
---@param name string
function family.close(call, name)
  redis.call("HSET", workflow_keys.of(call).family .. name, "closed", "1")
  expire_if_idle(call, name)
end

--- Returns the ids of some live children.
---@param call jobq.script.Call
---@param name string
---@param count number
---@return string[]
function family.sample(call, name, count)
  local ids = redis.call("HRANDFIELD", workflow_keys.of(call).children .. name, count)
  for i, position in ipairs(ids) do
    ids[i] = protocol.child_id(name, position + 0)
  end
  return ids
end

return family
