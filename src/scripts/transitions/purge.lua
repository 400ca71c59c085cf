-- Removes a state's jobs in bounded calls. It removes no more than there were at first, so that busy producers cannot
-- keep it going. The cursor is how many are left.
local cancel = require("transitions.cancel")
local move = require("transitions.move")
local numbers = require("store.numbers")

local purge = { STEP = 250 }

local BLOCKED_STEP = 50 -- Each such job can leave the features much to do.

--- Which jobs a purge is about.
---@class jobq.script.Scope
---@field find_timed fun(from: string, to: string, count: number): string[], string[] follow-ups, and delayed jobs
---@field drain fun(count: number): string[]? pops ready ids, or returns nil if there are none

--- Cancels some waiting or delayed jobs. One whose time has come is waiting, although it has not been moved yet.
---@param call jobq.script.Call
---@param scope jobq.script.Scope
---@param state string
---@param count number
---@return number? removed nil when nothing is left
function purge.cancel_some(call, scope, state, count)
  local from, to = "-inf", call.stamp
  if state == "delayed" then
    from, to = "(" .. call.stamp, "+inf"
  end
  local followups, delayed = scope.find_timed(from, to, count)
  if followups[1] then
    return cancel.followups(call, followups)
  end
  local popped = state == "waiting" and scope.drain(count)
  if popped then
    move.jobs(call, { from = "ready", to = "taken", ids = popped, is_popped = true })
    return cancel.taken(call, popped, "cancelled")
  elseif delayed[1] then
    move.jobs(call, { from = "delayed", to = "taken", ids = delayed })
    return cancel.taken(call, delayed, "cancelled")
  end
end

--- Cancels some blocked jobs.
---@param call jobq.script.Call
---@param key string of a sorted set that has their ids
---@param count number
---@return number? removed nil when nothing is left
---@return number work
function purge.cancel_blocked(call, key, count)
  local ids = redis.call("ZRANGE", key, "0", math.min(count, BLOCKED_STEP) - 1)
  move.jobs(call, { from = "blocked", to = "taken", ids = ids })
  return ids[1] and cancel.taken(call, ids, "cancelled"), purge.STEP
end

--- Makes one call's part of a purge.
---@param call jobq.script.Call
---@param left number
---@param remove_some fun(count: number): number?, number? how many it has removed, and the work if that was more
---@return table reply {jobs removed, the next cursor or "", "ok" or a feature's word}
function purge.run(call, left, remove_some)
  local removed, work = 0, 0
  while work < purge.STEP and removed < left do
    local count, cost = remove_some(math.min(left - removed, purge.STEP))
    if not count then
      left = removed
      break
    end
    removed = removed + count
    work = work + (cost or count > 0 and count or purge.STEP / 10)
  end
  return { removed, removed < left and numbers.digits(left - removed) or "", call:ask("success") or "ok" }
end

return purge
