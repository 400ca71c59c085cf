-- A page of dead jobs without their arguments, in the order of their deaths.
-- Returns {the id, time of death, name, error and enqueue time of each job in turn; the next cursor or ""}.
local dead = require("store.dead")
local header = require("store.header")
local numbers = require("store.numbers")

local PAGE = 250

---@param call jobq.script.Call
---@param cursor string "" at first
---@param newest string how many of the newest jobs to walk through, or "" for all
local function run(call, cursor, newest)
  local items, following = dead.page(call, cursor, PAGE, tonumber(newest))
  local page = {}
  for _, item in ipairs(items) do
    local stored = redis.pcall("HMGET", call.keys.dead_job .. item.member, "jobq:job", "jobq:error", "jobq:at")
    local parsed = header.parse(stored[1] or "")
    table.insert(page, item.member)
    table.insert(page, numbers.digits(item.score))
    table.insert(page, parsed.name)
    table.insert(page, stored[2] or "")
    table.insert(page, tonumber(stored[3] or parsed.stamp) or 0)
  end
  return { page, following }
end

return { mode = "read", run = run }
