-- Messages for other partitions, which may be on other nodes. A message is stored by the script that causes it, and
-- stays until a client has delivered it; lua/jobq/storage/relay.lua does that. It may be delivered many times.
local clock = require("lib.clock")
local partition = require("lib.partition")
local wakeup = require("lib.wakeup")
local keys = partition.workflow_keys

local outbox = {}

--- Returns a message's id. Its weight is about how many jobs it is about.
---@param kind string
---@param family string
---@param weight number
---@param suffix? number sets it apart from others of that kind and family
---@return string
function outbox.id(kind, family, weight, suffix)
  return string.format("%s %s %d %d", kind, family, weight, suffix or clock.unique())
end

---@param id string
---@return string kind
---@return string family
---@return number weight
function outbox.parse_id(id)
  local kind, family, weight = id:match("^(%l) (%x+) (%d+) ")
  return kind, family, tonumber(weight) or 1
end

---@param id string
---@param time number
function outbox.schedule(id, time)
  redis.call("ZADD", keys.outbox, clock.digits(time), id)
end

---@param id string
---@param addresses string[] each "INDEX COUNT QUEUE"
---@param body table
---@param time? number when it is due, if not now
function outbox.post(id, addresses, body, time)
  redis.call("HSET", keys.messages, id, table.concat(addresses, ",") .. "\n" .. cmsgpack.pack(body))
  outbox.schedule(id, time or clock.now)
  if not time then
    partition.has_posted, wakeup.wanted = true, true
  end
end

---@param id string
---@return string? addresses with commas between them
---@return string body
function outbox.read(id)
  return (redis.call("HGET", keys.messages, id) or ""):match("^([^\n]*)\n(.*)$")
end

---@param id string
---@return boolean removed
function outbox.remove(id)
  redis.call("HDEL", keys.messages, id)
  return redis.call("ZREM", keys.outbox, id) == 1
end

---@return number microseconds until the next message is due
function outbox.wait()
  if partition.write_families then
    partition.write_families()
  end
  local due = tonumber(redis.call("ZRANGE", keys.outbox, "0", "0", "WITHSCORES")[2])
  return math.max((due or math.huge) - clock.now, 0)
end

return outbox
