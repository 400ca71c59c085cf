-- All that one call knows of its partition, and all that it has yet to write. No module keeps any of this.
local features = require("features.list")
local memo = require("store.memo")
local meta = require("store.meta")
local partitions = require("partition")

---@class jobq.script.Call
---@field partition jobq.script.Partition
---@field keys table<string, string>
---@field now number Redis's clock. Times are microseconds, and durations in headers and settings are milliseconds.
---@field stamp string `now` as digits
---@field last_time? number see `unique_time`
---@field settings table<string, any> the partition's
---@field hooks jobq.script.ActiveHooks the partition's
---@field due? number the time of the next upkeep; a call that adds jobs reads it only if it has to
---@field reply_size? string "short" or "brief", from a client that cannot receive large replies
---@field [string] any what a module of store/ or a feature keeps for this call, under a name that only it uses
local Call = {}
Call.__index = Call

local NO_HOOKS = {}

-- Reading a long number is slow, and `due` stays the same for many calls.
local read_due = memo.of(function(digits)
  return tonumber(digits) or 0
end)

--- What an entry needs of its partition: that it exists, that it has any schema, or that there is no partition at all.
---@alias jobq.script.Opening "existing"|"unchecked"|"nothing"

--- Fails unless an entry can run on a partition that is not usable as it stands.
---@param partition jobq.script.Partition
---@param entry jobq.script.Entry
local function admit(partition, entry)
  local is_unused = not partition.shape and partition.count == 1
  if entry.opens == "unchecked" or is_unused and not entry.opens then
    return
  elseif partition.mismatch then
    error(partition.mismatch, 0)
  end
  -- Jobs can be added as soon as an upgrade has begun, so that a long one refuses no request from outside.
  if not (partition.settings.revision and entry.mode == "add") then
    error("JOBQ_SHAPE lacks=upgrade", 0)
  end
end

---@param key string the partition's `meta`
---@param terms string
---@param entry jobq.script.Entry
---@return jobq.script.Call
function Call.open(key, terms, entry)
  local partition, due = partitions.read(key, terms, entry.mode == "change")
  if not partition.is_usable then
    admit(partition, entry)
  end
  local time = redis.call("TIME")
  local microseconds = time[2]
  local stamp = time[1] .. (#microseconds < 6 and ("00000" .. microseconds):sub(-6) or microseconds)
  local keys, settings, hooks, now = partition.keys, partition.settings, partition.hooks, stamp + 0
  -- Lua gives a table room for 8 or 16 fields, and growing it costs more than a command.
  if due == nil then
    return setmetatable(
      { partition = partition, keys = keys, settings = settings, hooks = hooks, stamp = stamp, now = now },
      Call
    )
  end
  return setmetatable({
    partition = partition,
    keys = keys,
    settings = settings,
    hooks = hooks,
    stamp = stamp,
    now = now,
    due = read_due(due),
    wakes = nil,
    optional = false, -- The ninth field gives it room for 16.
  }, Call)
end

--- Reads the partition again, after a change of its features or settings.
function Call:reopen()
  self.partition = partitions.read(self.keys.meta, self.partition.terms)
  self.settings = self.partition.settings
  self.hooks = self.partition.hooks
end

--- Fails unless what an older release stored here has been upgraded, for an entry that opens a partition unchecked.
function Call:refuse_if_outdated()
  if self.partition.shape and self.settings.revision ~= meta.REVISION then
    error("JOBQ_SHAPE lacks=upgrade", 0)
  end
end

--- Fails while the queue's partitions are being changed, unless the call has been applied before.
---@param receipt? string its key
function Call:refuse_if_frozen(receipt)
  if meta.is_frozen(self) and not (receipt and redis.call("EXISTS", receipt) == 1) then
    error("TRYAGAIN the queue's partitions are being changed", 0)
  end
end

--- A full Redis decides by a script's first write, and lets the whole script run if that write deletes.
function Call:ignore_memory_limit()
  redis.call("DEL", self.keys.absent)
end

--- Returns a time that is a microsecond later at each call, so that what is added to a sorted set stays in order.
---@return number
function Call:unique_time()
  self.last_time = (self.last_time or self.now) + 1
  return self.last_time
end

--- Returns this partition's part of a limit that holds for the whole queue.
---@param limit number
---@return number
function Call:share(limit)
  local partition = self.partition
  return math.floor(limit / partition.count) + (partition.index < limit % partition.count and 1 or 0)
end

--- Returns the address of one of this queue's partitions, by default of this one.
---@param index? number
---@return string
function Call:address(index)
  local partition = self.partition
  return string.format("%d %d %s", index or partition.index, partition.count, partition.name)
end

--- Adds a feature to this partition's list, so that a release which does not know it refuses the queue.
---@param name string
function Call:add_feature(name)
  if not self.partition.features[name] then
    meta.add_features(self, name)
  end
end

--- The same for a feature that clients look for on the first partition. Any other has the client add it there first.
---@param name string
function Call:need_feature(name)
  if self.partition.index > 0 and not self.partition.features[name] then
    error("JOBQ_SHAPE lacks=" .. name, 0)
  end
  self:add_feature(name)
end

--- Does that for each feature that a job's options, or the queue's settings, need.
---@param options table
function Call:need_features_of(options)
  for option, name in pairs(features.NAME_BY_OPTION) do
    if options[option] then
      self:need_feature(name)
    end
  end
end

--- Calls a hook of every feature that has it.
---@param name string
function Call:notify(name, ...)
  local hooks = self.hooks[name] or NO_HOOKS
  for i = 1, #hooks do
    hooks[i](self, ...)
  end
end

--- Calls a hook of each feature until one answers.
---@param name string
---@return any answer
---@return any more
function Call:ask(name, ...)
  local hooks = self.hooks[name] or NO_HOOKS
  for i = 1, #hooks do
    local answer, more = hooks[i](self, ...)
    if answer then
      return answer, more
    end
  end
end

--- Passes a value through a hook of every feature, each of which returns it as it should be.
---@generic T
---@param name string
---@param value T
---@return T
function Call:filter(name, value, ...)
  local hooks = self.hooks[name] or NO_HOOKS
  for i = 1, #hooks do
    value = hooks[i](self, value, ...)
  end
  return value
end

return Call
