-- One copy's checkpoints: its steps, sleeps and awaits, which are its entries, numbered from 1.
-- The copy's field jobq:memory has the token that names their hash. docs/format.md lists that hash's fields.
local jobs = require("store.jobs")
local numbers = require("store.numbers")
local protocol = require("jobq.protocol.workflow")
local workflow_keys = require("features.workflow.keys")

local checkpoints = {}

local CHUNK, PAGE_BYTES = 50, 1024 * 1024
local NAMES_IN_FIELD = 100 -- A record lists all names, so they are stored together.

---@class jobq.script.Job
---@field checkpoints? string their token

---@class jobq.script.Checkpoints
---@field token string
---@field key string
---@field id string of the job
---@field count number of entries
---@field bytes number
---@field revivals number

---@param call jobq.script.Call
---@param token string|false|nil
---@return jobq.script.Checkpoints?
function checkpoints.read(call, token)
  if not token then
    return nil
  end
  local key = workflow_keys.of(call).checkpoints .. token
  local id, count, bytes, revivals = unpack(redis.call("HMGET", key, "id", "count", "bytes", "revivals"))
  if id then
    return { token = token, key = key, id = id, count = count + 0, bytes = bytes + 0, revivals = revivals + 0 }
  end
end

--- Gives a live copy an empty hash of checkpoints.
---@param call jobq.script.Call
---@param job jobq.script.Job
---@param token string
---@return jobq.script.Checkpoints
function checkpoints.create(call, job, token)
  local keys = workflow_keys.of(call)
  local held = { token = token, key = keys.checkpoints .. token, id = job.id, count = 0, bytes = 0, revivals = 0 }
  redis.call("HSET", held.key, "id", job.id, "count", "0", "bytes", "0", "revivals", "0")
  redis.call("HSET", keys.tokens, job.id, token)
  jobs.set(call, job, { memory = token })
  job.checkpoints = token
  return held
end

---@param held jobq.script.Checkpoints?
---@param key string
---@return string? number of the entry
---@return string? kind
function checkpoints.find(held, key)
  local found = held and redis.call("HGET", held.key, "n:" .. key)
  if found then
    return found:sub(2), found:sub(1, 1)
  end
end

---@param held jobq.script.Checkpoints
---@param bytes number
function checkpoints.grow(held, bytes)
  held.bytes = held.bytes + bytes
  redis.call("HSET", held.key, "bytes", numbers.digits(held.bytes))
end

---@param held jobq.script.Checkpoints
---@param kind string
---@param key string
---@param value string
---@return string number
function checkpoints.add(held, kind, key, value)
  local field = string.format("k%d", math.floor(held.count / NAMES_IN_FIELD) + 1)
  local names = (redis.call("HGET", held.key, field) or "") .. protocol.entry_name(kind, key)
  held.count = held.count + 1
  held.bytes = held.bytes + #key + #value
  local number = numbers.digits(held.count)
  -- stylua: ignore
  redis.call("HSET", held.key, field, names, "v" .. number, value, "n:" .. key, kind .. number,
    "count", number, "bytes", numbers.digits(held.bytes))
  return number
end

--- Reads the fields from PREFIX..first to PREFIX..last, and stops early once it has about a megabyte.
---@param held jobq.script.Checkpoints
---@param prefix string
---@param first number
---@param last number
---@return (string|false)[]
function checkpoints.page(held, prefix, first, last)
  local values, bytes = {}, 0
  while first + #values <= last and bytes < PAGE_BYTES do
    local fields, from = {}, first + #values
    for number = from, math.min(from + CHUNK - 1, last) do
      fields[#fields + 1] = string.format("%s%d", prefix, number)
    end
    for _, value in ipairs(redis.call("HMGET", held.key, unpack(fields))) do
      values[#values + 1] = value
      bytes = bytes + (value and #value or 0)
    end
  end
  return values
end

--- Returns the entries' kinds and keys, for protocol.parse_names.
---@param held jobq.script.Checkpoints
---@return string
function checkpoints.names(held)
  local fields = {}
  for i = 1, math.ceil(held.count / NAMES_IN_FIELD) do
    fields[i] = "k" .. i
  end
  return fields[1] and table.concat(redis.call("HMGET", held.key, unpack(fields))) or ""
end

return checkpoints
