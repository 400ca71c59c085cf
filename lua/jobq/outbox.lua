-- Moves prepared jobs from the caller's own database to their queues. docs/outbox.md is the manual.
local check = require("jobq.util.check")
local json = require("jobq.util.json")

local outbox = {}

local BATCH = 1000
local MAX_PASSED = 10000 -- Each read gives the rows again that were passed over.
local CALLBACKS = { read = check.callback, delete = check.callback, reject = check.callback }
local IS_FOR_GOOD = { invalid = true, too_big = true, conflict = true }
local IS_OF_ONE_QUEUE = { queue_full = true, auth = true, redis = true }

---@class jobq.OutboxRow
---@field key any
---@field line any

---@class jobq.OutboxRelay
---@field client jobq.Client
---@field callbacks {read: function, delete: function, reject: function}
---@field moved integer
---@field passed table<string, true> the rows that this call leaves where they are
---@field passed_count integer
---@field held table<string, true> the queues and groups of which a row has had to stay, so that the later ones stay too
---@field deleted? jobq.OutboxRow the first row of the last batch that was deleted
---@field failure? jobq.LineRefusal
---@field has_stopped? boolean
local Relay = {}
Relay.__index = Relay

---@param row jobq.OutboxRow
---@return string
local function identity(row)
  return tostring(row.key) .. "\0" .. tostring(row.line)
end

--- Returns what the rows that have to stay in order with a line have in common.
---@param line any
---@return string
local function lane_of(line)
  local job = type(line) == "string" and json.decode(line)
  return type(job) == "table" and json.encode({ job.queue or false, job.group or false }) or ""
end

---@param message? string
---@param code? string
function Relay:stop(message, code)
  self.failure = { message = message, code = code }
  self.has_stopped = true
end

--- Calls one of the caller's functions. It has failed if it returns `nil` or `false` and a message.
---@param name string
---@return any
function Relay:ask(name, ...)
  local result, problem = self.callbacks[name](...)
  if not result and problem ~= nil then
    self:stop(("the outbox's %s failed: %s"):format(name, tostring(problem)), "unavailable")
  end
  return result
end

---@param row jobq.OutboxRow
function Relay:pass(row)
  self.passed[identity(row)] = true
  self.passed_count = self.passed_count + 1
end

--- Returns the rows to send next, or nil if there are none that this call has not seen.
---@return jobq.OutboxRow[]?
function Relay:read()
  local given = self:ask("read", BATCH + self.passed_count) or {}
  local rows, has_news, has_holds = {}, false, next(self.held) ~= nil
  local has_passed = self.passed_count > 0
  self.passed_count = 0 -- A rejected row that is gone needs no room.
  for _, each in ipairs(check.value(given, check.table, "what read returns")) do
    local row = type(each) == "table" and (each.key ~= nil and each or { key = each[1], line = each[2] })
    if not row or row.key == nil then
      check.misuse("read must return a list of rows, each {key = ..., line = ...}")
    elseif has_passed and self.passed[identity(row)] then
      self.passed_count = self.passed_count + 1
    elseif has_holds and self.held[lane_of(row.line)] then
      self:pass(row)
      has_news = true
    elseif #rows < BATCH then
      rows[#rows + 1] = row
    end
  end
  if rows[1] and self.deleted and identity(rows[1]) == identity(self.deleted) then
    self:stop(("read still gives the row %s, which delete was to remove"):format(tostring(rows[1].key)), "conflict")
  end
  return not self.has_stopped and (has_news or rows[1]) and rows or nil
end

---@param row jobq.OutboxRow
---@param refusal jobq.LineRefusal
function Relay:refuse(row, refusal)
  self:pass(row)
  if IS_FOR_GOOD[refusal.code] then
    self:ask("reject", row.key, refusal.message)
  elseif IS_OF_ONE_QUEUE[refusal.code] then
    self.failure = self.failure or refusal
    self.held[lane_of(row.line)] = true
  else
    self:stop(refusal.message, refusal.code)
  end
end

---@param rows jobq.OutboxRow[]
function Relay:move(rows)
  local lines, keys = {}, {}
  for i, row in ipairs(rows) do
    lines[i] = row.line or false
  end
  local _, _, refusals = self.client:enqueue_prepared(lines, { partial = true })
  self.deleted = nil
  for i, row in ipairs(rows) do
    if refusals[i] then
      self:refuse(row, refusals[i])
    else
      keys[#keys + 1] = row.key
      self.deleted = self.deleted or row
    end
  end
  if keys[1] then
    self.moved = self.moved + #keys
    self:ask("delete", keys)
  end
end

--- Moves rows until `read` gives none. After a failure, the number of rows that were moved is the fourth value.
---@param client jobq.Client
---@param callbacks {read: function, delete: function, reject: function}
---@return integer? moved
---@return string? message
---@return string? code
---@return integer? moved
function outbox.relay(client, callbacks)
  if type(client) ~= "table" or not client.enqueue_prepared then
    check.misuse("the first argument must be a client")
  end
  local given = check.options(callbacks, CALLBACKS)
  for name in pairs(CALLBACKS) do
    check.value(given[name], check.callback, ("option '%s'"):format(name))
  end
  local self = { client = client, callbacks = given, moved = 0, passed = {}, passed_count = 0, held = {} }
  setmetatable(self, Relay)
  repeat
    local rows = self:read()
    if rows and rows[1] then
      self:move(rows)
    end
    if self.passed_count > MAX_PASSED and not self.failure then
      self:stop("read still gives more than 10,000 rows that reject was to take away", "too_big")
    end
  until not rows or self.has_stopped or self.passed_count > MAX_PASSED
  if self.failure then
    return nil, self.failure.message, self.failure.code, self.moved
  end
  return self.moved
end

return outbox --[[@as jobq.api.Outbox]]
