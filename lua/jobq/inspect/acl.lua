-- Which of the commands and keys that jobq uses the Redis user may not, for jobq doctor. Nothing is written.
local keys = require("jobq.protocol.keys")

local acl = {}

--- Each command with a number of arguments that it accepts. A spec checks this against the scripts.
-- stylua: ignore
acl.COMMANDS = {
  BLMOVE = 5, BLPOP = 2, COPY = 2, DEL = 1, EXISTS = 1, GET = 1, HDEL = 2, HEXISTS = 2, HGET = 2, HGETALL = 1,
  HINCRBY = 3, HKEYS = 1, HLEN = 1, HMGET = 2, HRANDFIELD = 1, HSCAN = 2, HSET = 3, HSETNX = 3, HSTRLEN = 2,
  LINDEX = 2, LLEN = 1, LPOP = 1, LPOS = 2, LPUSH = 2, LRANGE = 3, LREM = 3, PERSIST = 1, PEXPIRE = 2, PTTL = 1,
  RENAME = 2, RPOP = 1, RPUSH = 2, SADD = 2, SET = 2, SISMEMBER = 2, SMEMBERS = 1, SREM = 2, TIME = 0, TYPE = 1,
  UNLINK = 1, XADD = 4, XREVRANGE = 3, ZADD = 3, ZCARD = 1, ZCOUNT = 3, ZPOPMIN = 1, ZRANGE = 3, ZRANGEBYSCORE = 3,
  ZREM = 2, ZREMRANGEBYRANK = 3, ZREVRANGE = 3, ZREVRANGEBYSCORE = 3, ZSCORE = 2,
}

-- Each argument is a command with spaces between its words. Returns the positions of those that are denied.
local PROBE = [[
if not redis.acl_check_cmd then return false end
local denied = {}
for position, command in ipairs(ARGV) do
  local words = {}
  for word in command:gmatch("%S+") do words[#words + 1] = word end
  if not redis.acl_check_cmd(unpack(words)) then denied[#denied + 1] = position end
end
return denied
]]

---@alias jobq.Ask fun(...: string|number): any, jobq.Failure?

---@param ask jobq.Ask
---@param sha string
---@param probes {[1]: string, [2]: string}[] the rule that would allow it, and a command
---@return string[]? rules
---@return jobq.Failure?
local function denied(ask, sha, probes)
  local commands, rules = {}, {}
  for i, probe in ipairs(probes) do
    commands[i] = probe[2]
  end
  local positions, problem = ask("EVALSHA", sha, 0, (table.unpack or unpack)(commands))
  for i, position in ipairs(positions or {}) do
    rules[i] = probes[position][1]
  end
  table.sort(rules)
  return positions and rules or nil, problem
end

---@param config jobq.Config
---@param key string one that the user may use
---@return table[] probes
local function command_probes(config, key)
  local probes = { { "+xread", "XREAD STREAMS " .. key .. " 0" } }
  for name, count in pairs(acl.COMMANDS) do
    probes[#probes + 1] = { "+" .. name:lower(), name .. (" " .. key):rep(count) }
  end
  if config.replicas > 0 then
    probes[#probes + 1] = { "+wait", "WAIT 1 1" }
  end
  return probes
end

--- The ACL rules that are lacking, or nil if the server cannot tell.
---@param ask jobq.Ask
---@param config jobq.Config
---@param queues string[]
---@return string[]? rules
function acl.gaps(ask, config, queues)
  local sha, problem = ask("SCRIPT", "LOAD", PROBE)
  if not sha then
    return problem and problem.code == "auth" and { "+script|load" } or nil
  end
  local registry = keys.registry(config.prefix)
  local probes = { { "~" .. registry, "SADD " .. registry .. " x" } }
  for i = 1, math.min(math.max(#queues, 1), 500) do
    local name = queues[i] or "any"
    local meta = keys.meta(config.prefix, name)
    local pattern = queues[i] and "{" .. name .. "*" or "*"
    probes[#probes + 1] = { ("~%s:%s"):format(config.prefix, pattern), "HINCRBY " .. meta .. " x 1" }
    if config.layout == "plain" and queues[i] then
      probes[#probes + 1] = { "~" .. name, "LPOP " .. name }
    end
  end
  if config.layout == "plain" then
    probes[#probes + 1] = { "~job:*", "SET job:x 1" }
    probes[#probes + 1] = { "~jobDetails:*", "HSET jobDetails:x x 1" }
  end
  -- The probe does not say whether a command or its key was refused, so the commands go with a key that is allowed.
  for _, command in ipairs({ "SISMEMBER", "SREM" }) do -- No queue has the empty name.
    local _, refusal = ask(command, registry, "")
    if refusal and refusal.code == "auth" and not refusal.message:find("to run the", 1, true) then
      return { "~" .. config.prefix .. ":*" }
    end
  end
  local commands
  commands, problem = denied(ask, sha, command_probes(config, registry))
  if not commands then
    return problem and problem.code == "auth" and { "+evalsha" } or nil
  end
  return commands[1] and commands or (denied(ask, sha, probes))
end

return acl
