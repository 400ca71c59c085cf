-- Reads and adds to a running job's checkpoints. Besides the usual codes, a failure has "stale" if the job is no
-- longer this worker's, and "fatal" if running it again cannot help.
local core = require("jobq.core")
local protocol = require("jobq.protocol.workflow")

local EVICTED = "what the job had remembered is gone; is Redis evicting keys?"

---@class jobq.Remembered one entry
---@field kind string
---@field number integer
---@field value string
---@field state? jobq.Await that value, once it has been read

---@class jobq.Recalled
---@field entries table<string, jobq.Remembered> by key
---@field revivals integer
---@field has_awaited? boolean

---@class jobq.Checkpoints
---@field router jobq.Router
---@field partition jobq.Partition
---@field holder {id: string, worker: string, claim: integer}
---@field token string
local Checkpoints = {}
Checkpoints.__index = Checkpoints

Checkpoints.REFUSALS = {
  steps = "the job has reached the limit of 10,000 steps",
  bytes = "the job has reached the limit of 64 MiB remembered",
  evicted = EVICTED,
  changed = "its children are not those of an earlier run, which has enqueued some: make the list in a step",
}

---@param router jobq.Router
---@param partition jobq.Partition
---@param holder {id: string, worker: string, claim: integer}
---@param token? string
---@return jobq.Checkpoints
function Checkpoints.new(router, partition, holder, token)
  token = token or core.token():sub(1, protocol.TOKEN_DIGITS)
  return setmetatable({ router = router, partition = partition, holder = holder, token = token }, Checkpoints)
end

--- Calls the entry `recall`.
---@param ... string|integer
---@return any reply
---@return string? message
---@return string? code
function Checkpoints:read(...)
  local reply, message, code = self.router:call(self.partition:request("recall", { self.token, ... }))
  if reply == false or code == "schema" then
    return nil, EVICTED, "fatal"
  end
  return reply, message, code
end

---@return jobq.Recalled?
---@return string? message
---@return string? code
function Checkpoints:recall()
  local recalled = { entries = {} }
  local count = 0
  local keys, kinds
  repeat
    local page, message, code = self:read("entries", count + 1)
    if not page then
      return nil, message, code
    elseif not keys then
      recalled.revivals = page[2]
      keys, kinds = protocol.parse_names(page[3])
    end
    ---@cast kinds string[]
    for i = 1, math.min(#page[1], #keys - count) do
      count = count + 1
      recalled.entries[keys[count]] = { kind = kinds[count], number = count, value = page[1][i] }
      recalled.has_awaited = recalled.has_awaited or kinds[count] == protocol.KIND.await
    end
  until count == #keys
  return recalled
end

--- Calls the entry `remember`.
---@param fields table those of a jobq.RememberRequest that say what to remember
---@param value string
---@param entry? string to call in its place
---@return table? reply
---@return string? message
---@return string? code
function Checkpoints:remember(fields, value, entry)
  fields.id = self.holder.id
  fields.worker = self.holder.worker
  fields.claim = self.holder.claim
  fields.token = self.token
  local request = self.partition:request(entry or "remember", { core.pack(fields, "the step"), value })
  request.confirm = true
  local replies, message, code = self.router:finish(self.router:begin(request))
  local word = replies and replies[1][1]
  if word == "stale" or code == "schema" then
    return nil, "the job is no longer this worker's", "stale"
  elseif not replies then
    return nil, message, code
  elseif word == "full" then
    return nil, "Redis is full, and other jobs' children have to end before more can be enqueued", "full"
  elseif word ~= "ok" then
    return nil, Checkpoints.REFUSALS[word], "fatal"
  elseif replies.unconfirmed then
    return nil, replies.unconfirmed, "unconfirmed"
  end
  return replies[1]
end

return Checkpoints
