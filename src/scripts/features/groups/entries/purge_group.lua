-- One call of a group's purge, as entries/purge.lua makes of a queue's.
local grouped = require("features.groups.ready")
local groups = require("features.groups.state")
local parked = require("features.groups.parked")
local purge = require("transitions.purge")

---@param call jobq.script.Call
---@param name string
---@return jobq.script.Scope
local function scope_of(call, name)
  local key = groups.of(call).keys.timed .. name
  return {
    find_timed = function(from, to, count)
      local followups, delayed = {}, {}
      for _, entry in ipairs(redis.call("ZRANGEBYSCORE", key, from, to, "LIMIT", "0", count)) do
        local id, is_followup = parked.parse(entry)
        table.insert(is_followup and followups or delayed, id)
      end
      return followups, delayed
    end,
    drain = function(count)
      return grouped.drain(call, count, name)
    end,
  }
end

---@param call jobq.script.Call
---@param cursor string "" at first
---@param state "waiting"|"delayed"|"blocked"
---@param name string
local function run(call, cursor, state, name)
  if not groups.are_used(call) then
    return { 0, "", "ok" }
  end
  local group = groups.get(call, name)
  if state == "blocked" then
    return purge.run(call, tonumber(cursor) or group.extras.blocked or 0, function(count)
      return purge.cancel_blocked(call, groups.of(call).keys.blocked .. name, count)
    end)
  end
  local waiting, delayed = parked.count(call, group)
  local scope = scope_of(call, name)
  return purge.run(call, tonumber(cursor) or state == "waiting" and waiting or delayed, function(count)
    return purge.cancel_some(call, scope, state, count)
  end)
end

return { mode = "change", receipt = true, run = run }
