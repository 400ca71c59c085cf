-- The partition that a script works on: its keys and its settings.
--
-- Every script gets KEYS = {meta, absent} and ARGV[1] = the schema that the client assumes: "1 LAYOUT PARTITIONS".
-- That matches a partition of format 2 as well, so that no client has to notice a raise.
-- The key `absent` never exists. Naming it makes a cluster refuse the script while the slot moves.
local name, index = KEYS[1]:match("{([^#}]+)#?(%d*)")
local plain = ARGV[1]:find("plain", 1, true) ~= nil
local keys = require("jobq.protocol.keys").of(KEYS[1], plain and name)

---@class jobq.script.Partition
---@field foreign? string|false the kind of foreign jobs that it accepts
---@field has_adopted? string|false whether a live job can be an adopted foreign one
---@field unindexed? string|false see lib/unindexed_claims.lua
---@field features? string|false those that it has, if its format is 2; see lib/features.lua
---@field born? string|false when a worker first saw it
---@field group_keys table<string, string> nil unless it has the feature `groups`
---@field write_groups? fun() set once a group has changed; see lib/groups.lua
---@field workflow_keys table<string, string> nil unless it has the feature `steps`
---@field write_families? fun() set once a child has ended; see lib/workflow/family.lua
---@field has_posted? boolean this script has put a message in the outbox that is due now
---@field throttled_until number
---@field due number the time of the next upkeep
---@field present table<string, boolean> which of the optional keys exist; lib/key_types.lua fills it in
local partition = { name = name, plain = plain, keys = keys, settings = {}, due = 0, present = {} }

--- A full Redis decides by a script's first write, and lets the whole script run if that write deletes.
function partition.ignore_memory_limit()
  redis.call("DEL", keys.absent)
end

--- Calls a command, and names the key if that has the wrong type.
---@param command string
---@param key string
---@return any
function partition.read(command, key, ...)
  local reply = redis.pcall(command, key, ...)
  if type(reply) == "table" and reply.err then
    local found = reply.err:find("WRONGTYPE", 1, true) and redis.call("TYPE", key).ok
    error(found and "WRONGTYPE the key " .. key .. " holds a " .. found .. " that is not jobq's" or reply.err, 0)
  end
  return reply
end

---@param features string
function partition.use_features(features)
  partition.features = features
  if features:find("groups", 1, true) then
    partition.group_keys = require("jobq.protocol.group_keys")(keys.meta)
  end
  if features:find("steps", 1, true) then
    partition.workflow_keys = require("jobq.protocol.workflow_keys")(keys.meta)
  end
end

--- Reads the settings. If the client assumes another schema, it fails with JOBQ_SHAPE, and the client reads that.
---@param options? {must_exist: boolean} without it, a queue that was never used counts as an empty one
function partition.open(options)
  local meta = partition.read(
    "HMGET",
    keys.meta,
    "shape",
    "due",
    "settings",
    "adopted",
    "unindexed",
    "features",
    "born",
    "throttled"
  )
  local schema, due, settings, adopted, unindexed, features, born, throttled = unpack(meta)
  partition.born, partition.throttled_until = born, throttled and tonumber(throttled) or 0
  if features and schema == "2" .. ARGV[1]:sub(2) and not require("jobq.protocol.features").find_unknown(features) then
    partition.use_features(features)
  elseif schema ~= ARGV[1] and (schema or options and options.must_exist or ARGV[1]:sub(-2) ~= " 1") then
    error("JOBQ_SHAPE", 0)
  end
  if settings then
    require("jobq.protocol.parse_settings")(settings, partition.settings)
  end
  local foreign = partition.settings.foreign or plain and "details"
  partition.foreign = foreign ~= "none" and foreign
  partition.due, partition.has_adopted, partition.unindexed =
    tonumber(due) or 0, partition.foreign or adopted, unindexed
end

--- Returns this partition's part of a limit that holds for the whole queue.
---@param limit number
---@return number
function partition.share(limit)
  local count = tonumber(ARGV[1]:match("%d+$"))
  return math.floor(limit / count) + ((tonumber(index) or 0) < limit % count and 1 or 0)
end

return partition
