-- One step of q:retry_dead. A job that dies again meanwhile is past the cursor's end, so the steps come to an end.
--
-- ARGV: schema, token, the receipt's life, cursor ("" at first), "=" .. name or "", "=" .. error or "".
-- Returns {jobs revived, the next cursor or ""}.
local clock = require("lib.clock")
local jobs = require("lib.jobs")
local partition = require("lib.partition")
local keys = partition.keys

local STEP = 300

---@param id string
---@return boolean
local function matches(id)
  local job = jobs.read(id, keys.dead_job .. id)
  if not job or ARGV[5] ~= "" and "=" .. job.header.name ~= ARGV[5] then
    return false
  end
  return ARGV[6] == "" or redis.pcall("HGET", job.key, "jobq:error") == ARGV[6]:sub(2)
end

return require("lib.once")(function()
  local after, last = ARGV[4]:match("^(%d+) (%d+)$")
  last = last or clock.digits(tonumber(redis.call("ZRANGE", keys.dead, "-1", "-1", "WITHSCORES")[2]) or 0)
  local found = redis.call("ZRANGEBYSCORE", keys.dead, "(" .. (after or "0"), last, "WITHSCORES", "LIMIT", "0", STEP)
  local revived = 0
  for i = 1, #found, 2 do
    if matches(found[i]) and require("lib.revive")(found[i]) == "ok" then
      revived = revived + 1
    end
  end
  return { revived, #found == 2 * STEP and clock.digits(tonumber(found[#found]) or 0) .. " " .. last or "" }
end)
