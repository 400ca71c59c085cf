-- One copy's checkpoints: its steps, sleeps, awaits, receives and undos, which are its entries, numbered from 1.
-- The copy's field jobq:memory has the token that names their hash. docs/format.md lists that hash's fields.
local jobs = require("store.jobs")
local numbers = require("store.numbers")
local protocol = require("jobq.protocol.workflow")
local workflow_keys = require("features.workflow.keys")

local checkpoints = {}

local CHUNK, PAGE_BYTES = 50, 1024 * 1024
local NAMES_IN_FIELD = 100 -- A record lists all names and stamps, so they are stored together.
-- An entry that was stored or exported by 0.2.0 has no stamp. It has ended, and nobody knows when.
local NO_STAMP = "?0000000000000000"

---@class jobq.script.Job
---@field checkpoints? string their token

---@class jobq.script.Checkpoints
---@field token string
---@field key string
---@field id string of the job
---@field count number of entries
---@field bytes number
---@field revivals number
---@field has_unfinished? boolean not all of its children are done
---@field receiving? string the number of the receive that waits for signals
---@field undos? string for each, a space, its number, a colon and its queue
---@field is_undone? boolean a child that it needs has been undone
---@field unwinding? string see features/workflow/unwinding.lua

---@param call jobq.script.Call
---@param token string|false|nil
---@return jobq.script.Checkpoints?
function checkpoints.read(call, token)
  if not token then
    return nil
  end
  local key = workflow_keys.of(call).checkpoints .. token
  -- stylua: ignore
  local id, count, bytes, revivals, total, done, receiving, undos, undone, unwinding = unpack(redis.call("HMGET", key,
    "id", "count", "bytes", "revivals", "total", "done", "receiving", "undos", "undone", "unwinding"))
  if not id then
    return nil
  end
  local held = { token = token, key = key, id = id, count = count + 0, bytes = bytes + 0, revivals = revivals + 0 }
  held.has_unfinished = (tonumber(total) or 0) > (tonumber(done) or 0)
  if receiving or undos or undone or unwinding then
    held.receiving = receiving or nil
    held.undos = undos or nil
    held.is_undone = undone ~= false
    held.unwinding = unwinding or nil
  end
  return held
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

--- Returns the stamps of one field, with at least so many.
---@param stamps string|false
---@param count number
---@return string
local function padded(stamps, count)
  local lacking = count - #(stamps or "") / protocol.STAMP_BYTES
  return (stamps or "") .. NO_STAMP:rep(lacking)
end

---@param held jobq.script.Checkpoints
---@param kind string
---@param key string
---@param value string
---@param stamp string
---@return string number
function checkpoints.add(held, kind, key, value, stamp)
  local hundred = numbers.digits(math.floor(held.count / NAMES_IN_FIELD) + 1)
  local names, stamps = unpack(redis.call("HMGET", held.key, "k" .. hundred, "t" .. hundred))
  names = (names or "") .. protocol.entry_name(kind, key)
  stamps = padded(stamps, held.count % NAMES_IN_FIELD) .. stamp
  held.count = held.count + 1
  held.bytes = held.bytes + #key + #value
  local number = numbers.digits(held.count)
  -- stylua: ignore
  redis.call("HSET", held.key, "k" .. hundred, names, "t" .. hundred, stamps, "v" .. number, value,
    "n:" .. key, kind .. number, "count", number, "bytes", numbers.digits(held.bytes))
  return number
end

--- Gives an entry another stamp. With `unless_older`, one with a later time stays.
---@param held jobq.script.Checkpoints
---@param number string
---@param stamp string
---@param unless_older? boolean
function checkpoints.restamp(held, number, stamp, unless_older)
  local field = string.format("t%d", math.ceil(number / NAMES_IN_FIELD))
  local position = (number - 1) % NAMES_IN_FIELD + 1
  local stamps, last = padded(redis.call("HGET", held.key, field), position), position * #stamp
  if not (unless_older and stamps:sub(last - #stamp + 2, last) > stamp:sub(2)) then
    redis.call("HSET", held.key, field, stamps:sub(1, last - #stamp) .. stamp .. stamps:sub(last + 1))
  end
end

--- Removes a job's checkpoints after a time, or at once with 0. An unwinding keeps them until it is over.
---@param call jobq.script.Call
---@param held jobq.script.Checkpoints
---@param milliseconds number
function checkpoints.expire(call, held, milliseconds)
  if held.unwinding then
    redis.call("HSET", held.key, "expires", numbers.digits(call.now + milliseconds * 1000))
  elseif milliseconds > 0 then
    redis.call("PEXPIRE", held.key, numbers.digits(milliseconds))
  else
    redis.call("UNLINK", held.key)
  end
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

--- Returns the entries' stamps, one after another.
---@param held jobq.script.Checkpoints
---@return string
function checkpoints.stamps(held)
  local fields = checkpoints.page(held, "t", 1, math.ceil(held.count / NAMES_IN_FIELD))
  for i = 1, #fields do
    fields[i] = padded(fields[i], math.min(held.count - (i - 1) * NAMES_IN_FIELD, NAMES_IN_FIELD))
  end
  return table.concat(fields --[=[@as string[]]=])
end

return checkpoints
