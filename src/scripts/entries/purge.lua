-- One call of q:purge. Returns {jobs removed, the next cursor or "", "ok" or a feature's word in its place}.
local blocked = require("store.blocked")
local fetch = require("transitions.fetch")
local optional = require("store.optional")
local purge = require("transitions.purge")
local ready = require("store.ready")
local remove = require("transitions.remove")
local waiting = require("store.waiting")

---@param call jobq.script.Call
---@return jobq.script.Scope
local function whole_partition(call)
  local function range(key, from, to, count)
    return key and redis.call("ZRANGEBYSCORE", key, from, to, "LIMIT", "0", count) or {}
  end
  return {
    find_timed = function(from, to, count)
      return range(optional.find(call, "followups"), from, to, count), range(call.keys.delayed, from, to, count)
    end,
    drain = function(count)
      local popped = ready.drain(call, fetch.stride(call, count))
      return popped and fetch.examine(call, popped)
    end,
  }
end

---@param call jobq.script.Call
---@param count number
---@return number? removed
local function remove_dead(call, count)
  local ids = redis.call("ZRANGE", call.keys.dead, "0", count - 1)
  remove.dead_with_markers(call, ids)
  return ids[1] and #ids
end

---@param call jobq.script.Call
---@param state string
---@return number
local function count_jobs(call, state)
  if state == "dead" then
    return redis.call("ZCARD", call.keys.dead)
  elseif state == "blocked" then
    return blocked.count(call)
  end
  local due, delayed = waiting.count(call)
  return state == "waiting" and due or delayed
end

---@param call jobq.script.Call
---@param cursor string "" at first
---@param state string
local function run(call, cursor, state)
  local scope = whole_partition(call)
  return purge.run(call, tonumber(cursor) or count_jobs(call, state), function(count)
    if state == "dead" then
      return remove_dead(call, count)
    elseif state == "blocked" then
      return purge.cancel_blocked(call, call.keys.blocked, count)
    end
    return purge.cancel_some(call, scope, state, count)
  end)
end

return { mode = "change", receipt = true, run = run }
