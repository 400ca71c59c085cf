-- The partition that a script works on: its keys, settings and totals, and Redis's clock.
--
-- Every script gets KEYS = {meta, absent} and ARGV[1] = the shape that the client assumes: "FORMAT LAYOUT PARTITIONS".
-- The key `absent` never exists. Naming it makes a cluster refuse the script while the slot moves.
-- Times are microseconds, and durations in headers and settings are milliseconds.
local q = { settings = {}, due = 0, wake = false }

local name, index = KEYS[1]:match("{([^#}]+)#?(%d*)")
q.name = name
q.plain = ARGV[1]:find("plain", 1, true) ~= nil
local keys = require("jobq.storage.keys").of(KEYS[1], q.plain and name)
q.keys = keys

local time = redis.call("TIME")
q.now = time[1] * 1000000 + time[2]

--- Lua's own conversion keeps only 14 digits, and Redis's is slow.
---@param number number
---@return string
function q.digits(number)
  return string.format("%d", number)
end

local last_moment = q.now

--- Now, but later at each call, so that what one script adds to a sorted set stays in order.
---@return number
function q.moment()
  last_moment = last_moment + 1
  return last_moment
end

--- A full Redis judges a script by its first write, and lets one run that begins by deleting.
function q.ignore_memory_limit()
  redis.call("DEL", keys.absent)
end

---@param key string
local function wrong_type(key)
  error("WRONGTYPE the key " .. key .. " holds a " .. redis.call("TYPE", key).ok .. " that is not jobq's", 0)
end

--- A read whose failure names the key.
---@param command string
---@param key string
---@return any
function q.read(command, key, ...)
  local reply = redis.pcall(command, key, ...)
  if type(reply) == "table" and reply.err then
    return reply.err:find("WRONGTYPE", 1, true) and wrong_type(key) or error(reply.err, 0)
  end
  return reply
end

--- Reads the settings, or fails with JOBQ_SHAPE so that the client looks at the queue again.
--- enqueue.lua reads `shape`, `settings` and `adopted` itself, to find out whether it needs this.
---@param required? boolean whether the queue has to be set up already
---@param as_is? boolean the caller sees to lib/index.lua itself
function q.open(required, as_is)
  local meta = q.read("HMGET", keys.meta, "shape", "due", "settings", "adopted", "unindexed")
  if meta[1] ~= ARGV[1] and (meta[1] or required or ARGV[1]:sub(-2) ~= " 1") then
    error("JOBQ_SHAPE", 0)
  end
  q.due = tonumber(meta[2]) or 0
  if meta[3] then
    q.settings = require("jobq.storage.parse_settings")(meta[3])
  end
  local foreign = q.settings.foreign or q.plain and "details"
  q.foreign = foreign ~= "none" and foreign
  q.mixed = q.foreign or meta[4] -- whether a job can be an adopted one
  q.unindexed = meta[5]
  if q.unindexed and not as_is then
    require("lib.index").catch_up()
  end
end

--- A script is never rolled back, so this finds a key of the wrong type before the first write.
---@return table<string, boolean> present which of the optional keys exist
function q.verify()
  -- stylua: ignore
  local optional = {
    doomed = "zset", delayed = "zset", ranked = "zset", expiring = "zset", followups = "zset", dead = "zset",
    ticks = "zset", aside = "zset", stale = "hash", sizes = "hash", cancelling = "set", native = "set", rate = "list",
  }
  q.read("LLEN", keys.queue)
  q.read("HLEN", keys.running)
  local present, all = {}, {}
  for key in pairs(optional) do
    all[#all + 1] = keys[key]
  end
  if redis.call("EXISTS", unpack(all)) > 0 then
    for key, expected in pairs(optional) do
      local found = redis.call("TYPE", keys[key]).ok
      present[key] = found == expected or found ~= "none" and wrong_type(keys[key])
    end
  end
  return present
end

--- This partition's part of a queue-wide limit.
---@param limit number
---@return number
function q.share(limit)
  local partitions = tonumber(ARGV[1]:match("%d+$"))
  return math.floor(limit / partitions) + ((tonumber(index) or 0) < limit % partitions and 1 or 0)
end

---@param total string
---@param amount? number
function q.count(total, amount)
  redis.pcall("HINCRBY", keys.meta, total, amount and q.digits(amount) or "1")
end

--- Says that something needs upkeep at `moment`. Idle workers sleep until the earliest such time.
---@param moment number
function q.due_at(moment)
  if moment < q.due then
    q.due, q.wake = moment, true
    redis.call("HSET", keys.meta, "due", q.digits(moment))
  end
end

--- Ends a script that may have made work ready.
function q.close()
  if q.wake then
    require("lib.wake")(keys.wake)
  end
end

return q
