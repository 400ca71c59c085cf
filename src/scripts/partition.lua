-- What a partition is: its keys, schema, settings and features, and the hooks of those. All of that follows from the
-- fields `shape`, `settings` and `features` of `meta`, so it is worked out once for as long as they stay the same.
local commands = require("store.commands")
local feature_names = require("jobq.protocol.features")
local features = require("features.list")
local key_names = require("jobq.protocol.keys")
local memo = require("store.memo")
local meta = require("store.meta")
local parse_settings = require("jobq.protocol.settings").parse

local partition = {}

local FORMAT_2 = "2" -- A shape starts with its format, and format 1 has no features.

--- It is shared between calls, so nothing may change it.
---@class jobq.script.Partition
---@field name string of the queue
---@field index number from 0
---@field count number of the queue's partitions
---@field is_plain boolean the layout
---@field schema string "1 LAYOUT PARTITIONS", as the client assumes it
---@field featured_schema string the same in format 2, which is format 1 with a list of features
---@field terms string the schema and `receipt_life`, as the client has sent them
---@field receipt_life string milliseconds
---@field keys table<string, string>
---@field shape string|false the stored schema
---@field is_usable boolean it has the assumed schema and the current revision, and only known features
---@field mismatch? string the error for a stored schema that is not the assumed one
---@field settings table<string, any>
---@field feature_list string the names, with spaces between them
---@field features table<string?, true>
---@field hooks jobq.script.ActiveHooks

---@class jobq.script.ActiveHooks
---@field job_fields? {names: string[], fields: string[]}
---@field [string] function[]?

---@param hooks jobq.script.ActiveHooks
---@param fields table<string, string>
local function add_fields(hooks, fields)
  hooks.job_fields = hooks.job_fields or { names = {}, fields = {} }
  for name, field in pairs(fields) do
    table.insert(hooks.job_fields.names, name)
    table.insert(hooks.job_fields.fields, field)
  end
end

---@param hooks jobq.script.ActiveHooks
---@param feature jobq.script.Hooks
local function add_hooks(hooks, feature)
  for name, hook in pairs(feature) do
    if name == "fields" then
      add_fields(hooks, hook)
    elseif hooks[name] then
      table.insert(hooks[name], hook)
    else
      hooks[name] = { hook }
    end
  end
end

--- Gathers by name the hooks of the features that a partition uses.
---@param found jobq.script.Partition
---@return jobq.script.ActiveHooks
local function gather_hooks(found)
  local hooks = {}
  for _, feature in ipairs(features.hooks_of(found)) do
    if feature then
      add_hooks(hooks, feature)
    end
  end
  return hooks
end

--- On JOBQ_SHAPE the client reads the first partition's schema, and mends or reports what it finds.
---@param found jobq.script.Partition
---@return string?
local function find_mismatch(found)
  local has_features = found.feature_list ~= ""
  if found.shape ~= (has_features and found.featured_schema or found.schema) then
    return "JOBQ_SHAPE"
  end
  local unknown = has_features and feature_names.find_unknown(found.feature_list)
  if unknown and found.index > 0 then
    return ("queue '%s' uses the feature '%s', which this jobq does not know"):format(found.name, unknown)
  end
  return unknown and "JOBQ_SHAPE" or nil
end

---@param key string
---@param terms string
---@param shape string|false|nil
---@param settings string|false
---@param feature_list string
---@return jobq.script.Partition
local function describe(key, terms, shape, settings, feature_list)
  local schema, receipt_life = terms:match("^(.*) (%d+)$")
  local name, index = key:match("{([^#}]+)#?(%d*)")
  local is_plain = schema:find("plain", 1, true) ~= nil
  local found = {
    name = name,
    index = tonumber(index) or 0,
    count = tonumber(schema:match("%d+$")),
    is_plain = is_plain,
    schema = schema,
    featured_schema = "2" .. schema:sub(2),
    terms = terms,
    receipt_life = receipt_life,
    keys = key_names.of(key, is_plain and name),
    shape = shape,
    settings = parse_settings(settings or ""),
    feature_list = feature_list,
    features = {},
  }
  for feature in feature_list:gmatch("%S+") do
    found.features[feature] = true
  end
  found.mismatch = find_mismatch(found)
  found.is_usable = not found.mismatch and found.settings.revision == meta.REVISION
  found.hooks = gather_hooks(found)
  return found
end

-- Clients with different terms take turns on one partition, so each has a memo of its own.
local describer_for = memo.of(function(_)
  return memo.of_latest(describe)
end)

--- Reads a partition.
---@param key string its `meta`
---@param terms string
---@param with_due? boolean whether to read the time of the next upkeep with the same command
---@return jobq.script.Partition
---@return string|false|nil due
function partition.read(key, terms, with_due)
  local stored
  if with_due then
    stored = redis.pcall("HMGET", key, "shape", "settings", "due")
  else
    stored = redis.pcall("HMGET", key, "shape", "settings")
  end
  local shape, list = stored[1], ""
  if shape == nil then
    commands.fail(key, stored.err)
  elseif shape and shape >= FORMAT_2 then
    list = redis.call("HGET", key, "features") or ""
  end
  return describer_for(terms)(key, terms, shape, stored[2], list), stored[3]
end

return partition
