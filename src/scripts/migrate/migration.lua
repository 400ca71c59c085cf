-- Brings what an older release has stored to the current revision, in bounded calls. While that goes on, the revision
-- is 0 and the field `upgrade` holds "STAGE:CURSOR", so that any client can take it further.
local claims = require("migrate.claims")
local groups = require("migrate.groups")
local markers = require("migrate.markers")
local meta = require("store.meta")
local ranked = require("migrate.ranked")
local reasons = require("migrate.reasons")
local schedules = require("migrate.schedules")

local migration = {}

--- Two words of the settings were fields of their own.
---@param call jobq.script.Call
local function move_bookkeeping(call)
  local adopted, throttled = unpack(redis.call("HMGET", call.keys.meta, "adopted", "throttled"))
  if adopted then
    meta.change_settings(call, "adopted=1")
  end
  if (tonumber(throttled) or 0) > call.now then
    meta.change_settings(call, ("throttled=%s throttle=%d"):format(throttled, (throttled - call.now) / 1000))
  end
  redis.call("HDEL", call.keys.meta, "adopted", "throttled")
end

--- Each stage gets its cursor, "" at first, and returns the next, or nil when it has finished. Jobs may be enqueued
--- after the first call, so the first two stages have to finish in that.
---@type (fun(call: jobq.script.Call, cursor: string): string?)[]
local STAGES = {
  move_bookkeeping,
  claims.index,
  claims.rewrite,
  markers.restore,
  ranked.rescore_solos,
  ranked.rebuild_heads,
  reasons.of_delayed,
  reasons.of_followups,
  reasons.of_blocked,
  groups.convert,
  groups.count_blocked,
  schedules.retime,
}

---@param call jobq.script.Call
---@return boolean finished
function migration.advance(call)
  if call.settings.revision == meta.REVISION then
    return true
  end
  local first, cursor = (redis.call("HGET", call.keys.meta, "upgrade") or ""):match("^(%d+):(.*)$")
  for stage = tonumber(first) or 1, #STAGES do
    cursor = STAGES[stage](call, cursor or "")
    if cursor then
      redis.call("HSET", call.keys.meta, "upgrade", stage .. ":" .. cursor)
      meta.change_settings(call, "revision=0")
      return false
    end
  end
  redis.call("HDEL", call.keys.meta, "upgrade")
  meta.change_settings(call, "revision=" .. meta.REVISION)
  return true
end

return migration
