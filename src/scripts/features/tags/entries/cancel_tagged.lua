-- Cancels some of the live copies that have a tag. It stops at the one that was the newest at first, so that busy
-- producers cannot keep it going.
-- Returns {how many, the next cursor or "", "ok" or a feature's word, the fewest ancestors of those left for later}.
local cancel = require("transitions.cancel")
local copies = require("features.tags.copies")
local dead = require("store.dead")
local index = require("features.tags.index")

local STEP = 50

---@param call jobq.script.Call
---@param cursor string "" at first, and then the newest one's enqueue time, a colon and a place
---@param tag string
---@param most_ancestors string a job that has more is left for later
local function run(call, cursor, tag, most_ancestors)
  local key, count, fewest = index.key(call, tag), 0, nil
  local newest, place = cursor:match("^(%d+):(.*)$")
  newest = newest or (redis.pcall("ZRANGE", key, "-1", "-1")[1] or "0"):sub(1, 16)
  local members = index.range(key, place or "", STEP)
  for _, member in ipairs(members) do
    if (tonumber(member:sub(1, 16)) or 0) > (tonumber(newest) or 0) then
      return { count, "", call:ask("success") or "ok", fewest }
    end
    local job, state = copies.find(call, member)
    local ancestors = job and state ~= "dead" and not call:ask("is_spared", job) and (call:ask("ancestors", job) or 0)
    if ancestors and ancestors > most_ancestors + 0 then
      fewest = math.min(fewest or ancestors, ancestors)
    elseif job and ancestors then
      count = count + cancel.copy(call, job)
    elseif not (job or dead.time_of(call, (select(2, index.parse(member))))) then -- Its hash was evicted.
      redis.call("ZREM", key, member)
    end
  end
  local following = members[STEP] and newest .. ":" .. index.after(members[STEP]) or ""
  return { count, following, call:ask("success") or "ok", fewest }
end

return { mode = "change", receipt = true, run = run }
