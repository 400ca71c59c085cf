-- Cancels some of the live copies that have a tag. It stops at the one that was the newest at first, so that busy
-- producers cannot keep it going. Returns {how many, the next cursor or "", "ok" or a feature's word}.
local cancel = require("transitions.cancel")
local copies = require("features.tags.copies")
local dead = require("store.dead")
local index = require("features.tags.index")

local STEP = 50

---@param call jobq.script.Call
---@param cursor string "" at first, and then the newest one's enqueue time, a colon and a place
---@param tag string
---@param which string "roots" to leave out those that have a guardian, or "all"
local function run(call, cursor, tag, which)
  local key, count = index.key(call, tag), 0
  local newest, place = cursor:match("^(%d+):(.*)$")
  newest = newest or (redis.pcall("ZRANGE", key, "-1", "-1")[1] or "0"):sub(1, 16)
  local members = index.range(key, place or "", STEP)
  for _, member in ipairs(members) do
    if (tonumber(member:sub(1, 16)) or 0) > (tonumber(newest) or 0) then
      return { count, "", call:ask("success") or "ok" }
    end
    local job, state = copies.find(call, member)
    local is_left = job and (call:ask("is_spared", job) or which == "roots" and call:ask("guardian", job))
    if job and state ~= "dead" and not is_left then
      count = count + cancel.copy(call, job)
    elseif not (job or dead.time_of(call, (select(2, index.parse(member))))) then -- Its hash was evicted.
      redis.call("ZREM", key, member)
    end
  end
  return { count, members[STEP] and newest .. ":" .. index.after(members[STEP]) or "", call:ask("success") or "ok" }
end

return { mode = "change", receipt = true, run = run }
