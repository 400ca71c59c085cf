-- A page of dead jobs without their arguments, in the order of their deaths. Jobs that died at one time share a page.
-- The cursor holds the times of the page before and of the last job at the start, so later deaths prolong no walk.
--
-- ARGV: schema, cursor ("" at first), how many of the newest jobs to walk through ("" for all).
-- Returns {the id, time of death, name and error of each job in turn; the next cursor or ""}.
local header = require("lib.header")
local partition = require("lib.partition")
local keys = partition.keys

local PAGE = 250

---@param rank number
---@return string? time
local function death_at(rank)
  return partition.read("ZRANGE", keys.dead, rank, rank, "WITHSCORES")[2]
end

partition.open()
local from, last = ARGV[2]:match("^(%S+) (%S+)$")
if not from then
  from, last = ARGV[3] ~= "" and death_at(-tonumber(ARGV[3])) or "-inf", death_at(-1) or "0"
end
local to = redis.call("ZRANGEBYSCORE", keys.dead, from, last, "WITHSCORES", "LIMIT", PAGE - 1, "1")[2]
local members, page = redis.call("ZRANGEBYSCORE", keys.dead, from, to or last, "WITHSCORES"), {}
for i = 1, #members, 2 do
  local stored = redis.pcall("HMGET", keys.dead_job .. members[i], "jobq:job", "jobq:error")
  local name, at = stored[1] and header.parse(stored[1]).name or "", #page
  page[at + 1], page[at + 2], page[at + 3], page[at + 4] = members[i], members[i + 1], name, stored[2] or ""
end
return { page, to and "(" .. to .. " " .. last or "" }
