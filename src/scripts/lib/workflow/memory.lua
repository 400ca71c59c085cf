-- What one copy of a job remembers: its steps, sleeps and awaits, which are its entries, numbered from 1.
-- The copy's field jobq:memory has the token that names the hash. docs/format.md lists that hash's fields.
local clock = require("lib.clock")
local protocol = require("jobq.protocol.workflow")
local keys = require("lib.partition").workflow_keys

local memory = {}

local CHUNK, PAGE_BYTES = 50, 1024 * 1024
local NAMES_IN_FIELD = 100 -- A record lists all names, so they are stored together.

---@class jobq.script.Memory
---@field token string
---@field key string
---@field id string of the job
---@field count number of entries
---@field bytes number
---@field revivals number

---@param token string?
---@return jobq.script.Memory?
function memory.read(token)
  local key = token and keys.memory .. token
  local f = key and redis.call("HMGET", key, "id", "count", "bytes", "revivals") or {}
  return f[1] and { token = token, key = key, id = f[1], count = f[2] + 0, bytes = f[3] + 0, revivals = f[4] + 0 }
    or nil
end

--- Gives a live copy an empty memory.
---@param job jobq.script.Job
---@param token string
---@return jobq.script.Memory
function memory.create(job, token)
  redis.call("HSET", keys.memory .. token, "id", job.id, "count", "0", "bytes", "0", "revivals", "0")
  redis.call("HSET", keys.remembering, job.id, token)
  require("lib.jobs").set(job, { memory = token })
  return assert(memory.read(token))
end

---@param held jobq.script.Memory?
---@param key string
---@return string? number of the entry
---@return string? kind
function memory.find(held, key)
  local found = held and redis.call("HGET", held.key, "n:" .. key)
  if found then
    return found:sub(2), found:sub(1, 1)
  end
end

---@param held jobq.script.Memory
---@param bytes number
function memory.grow(held, bytes)
  held.bytes = held.bytes + bytes
  redis.call("HSET", held.key, "bytes", clock.digits(held.bytes))
end

---@param held jobq.script.Memory
---@param kind string
---@param key string
---@param value string
---@return string number
function memory.add(held, kind, key, value)
  local field = string.format("k%d", math.floor(held.count / NAMES_IN_FIELD) + 1)
  local names = (redis.call("HGET", held.key, field) or "") .. protocol.entry_name(kind, key)
  held.count, held.bytes = held.count + 1, held.bytes + #key + #value
  local number = clock.digits(held.count)
  -- stylua: ignore
  redis.call("HSET", held.key, field, names, "v" .. number, value, "n:" .. key, kind .. number,
    "count", number, "bytes", clock.digits(held.bytes))
  return number
end

--- Reads the fields from PREFIX..first to PREFIX..last, and stops early once it has about a megabyte.
---@param held jobq.script.Memory
---@param prefix string
---@param first number
---@param last number
---@return (string|false)[]
function memory.page(held, prefix, first, last)
  local values, bytes = {}, 0
  while first + #values <= last and bytes < PAGE_BYTES do
    local fields, from = {}, first + #values
    for number = from, math.min(from + CHUNK - 1, last) do
      fields[#fields + 1] = string.format("%s%d", prefix, number)
    end
    for _, value in ipairs(redis.call("HMGET", held.key, unpack(fields))) do
      values[#values + 1], bytes = value, bytes + (value and #value or 0)
    end
  end
  return values
end

--- Returns the entries' kinds and keys, for protocol.parse_names.
---@param held jobq.script.Memory
---@return string
function memory.names(held)
  local fields = {}
  for i = 1, math.ceil(held.count / NAMES_IN_FIELD) do
    fields[i] = "k" .. i
  end
  return fields[1] and table.concat(redis.call("HMGET", held.key, unpack(fields))) or ""
end

return memory
