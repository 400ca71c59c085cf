-- On a partition, the sorted set `limited` has the jobs that are blocked for a limiter, each as its token and its id.
-- The score is when a worker next makes sure that the limiters know the job, or 0 once it has stopped waiting.
local numbers = require("store.numbers")

local limited = { AUDIT_INTERVAL = 5000000 }

---@class jobq.script.Job
---@field ticket? string a jobq.Ticket
---@field called? string the token for which a turn has come before its run had ended

---@param call jobq.script.Call
---@return string
function limited.key(call)
  return call.keys.base .. "limited"
end

---@param job jobq.script.Job?
---@return string?
function limited.token_of(job)
  local is_readable, ticket = pcall(cmsgpack.unpack, job and job.ticket)
  return is_readable and type(ticket) == "table" and ticket.token or nil
end

---@param call jobq.script.Call
---@param member string
function limited.add(call, member)
  redis.call("ZADD", limited.key(call), numbers.digits(call.now + limited.AUDIT_INTERVAL), member)
end

--- Tells whether a job is here.
---@param call jobq.script.Call
---@param job jobq.script.Job
---@return any
function limited.has(call, job)
  local token = limited.token_of(job)
  return token and redis.call("ZSCORE", limited.key(call), token .. job.id)
end

--- Counts the jobs that still wait.
---@param call jobq.script.Call
---@return number
function limited.count(call)
  return redis.call("ZCOUNT", limited.key(call), "(0", "+inf")
end

--- Notes that the limiters have to forget a job, if it is here.
---@param call jobq.script.Call
---@param member string
---@return boolean was_here
function limited.withdraw(call, member)
  return redis.call("ZADD", limited.key(call), "XX", "CH", "0", member) == 1
end

return limited
