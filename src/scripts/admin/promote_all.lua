-- One step of q:promote_all. A promoted job that fails and is delayed again meanwhile is left alone.
--
-- ARGV: schema, token, the receipt's life, cursor ("" at first), "=" .. name or "", "=" .. error or "".
-- Returns {jobs promoted, the next cursor or ""}.
local clock = require("lib.clock")
local promote = require("lib.promote")

return require("lib.once")(function()
  local began, position = ARGV[4]:match("^(%d+):(.*)$")
  local count = 0
  began = began or clock.stamp
  position = require("lib.delayed_page")(position or "", function(job)
    local failure, promoted = unpack(redis.call("HMGET", job.key, "jobq:error", "jobq:promoted"))
    local matches = (ARGV[5] == "" or job.header.name == ARGV[5]:sub(2))
      and (ARGV[6] == "" or failure == ARGV[6]:sub(2))
    if matches and (tonumber(promoted) or 0) < began + 0 and promote(job) then
      count = count + 1
      return true
    end
  end)
  return { count, position ~= "" and began .. ":" .. position or "" }
end)
