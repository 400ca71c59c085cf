-- Hands out some of the jobs that the limiters have to hear of, each as its token and its id.
-- Returns {those that have stopped waiting, those that are due for an audit, 1 if there are more of the first}.
local blocked = require("store.blocked")
local limited = require("features.limiters.limited")
local numbers = require("store.numbers")
local protocol = require("jobq.protocol.limiters")

local BATCH = 100

---@param call jobq.script.Call
local function run(call)
  local key, withdrawn, audited = limited.key(call), {}, {}
  local due = redis.call("ZRANGEBYSCORE", key, "-inf", call.stamp, "WITHSCORES", "LIMIT", "0", BATCH)
  if not due[1] then -- The clock may have gone back.
    local latest = "(" .. numbers.digits(call.now + limited.AUDIT_INTERVAL)
    due = redis.call("ZRANGEBYSCORE", key, latest, "+inf", "WITHSCORES", "LIMIT", "0", BATCH)
  end
  for i = 1, #due, 2 do
    local member = due[i]
    if due[i + 1] + 0 > 0 and blocked.has(call, member:sub(protocol.TOKEN_DIGITS + 1)) then
      limited.add(call, member)
      audited[#audited + 1] = member
    else
      redis.call("ZREM", key, member)
      withdrawn[#withdrawn + 1] = member
    end
  end
  return { withdrawn, audited, #withdrawn == BATCH and 1 or 0 }
end

return { mode = "change", run = run }
