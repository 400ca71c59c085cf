-- Removes the records of jobs that have ended.
local dead = require("store.dead")
local marker = require("store.marker")
local move = require("transitions.move")

local remove = {}

local PRUNE_STEP = 200

---@param call jobq.script.Call
---@param ids string[]
---@param total? string the one that counts them
function remove.dead(call, ids, total)
  local records = {}
  for i, id in ipairs(ids) do
    records[i] = { id = id, key = call.keys.dead_job .. id }
  end
  move.copies(call, records, { from = "dead", to = "removed", total = total })
end

--- Removes dead jobs for an operator, who may want to enqueue them again at once.
---@param call jobq.script.Call
---@param ids string[]
function remove.dead_with_markers(call, ids)
  for _, id in ipairs(ids) do
    local job = dead.read(call, id)
    if job then
      marker.release(call, job)
    end
  end
  remove.dead(call, ids)
end

--- Removes some of the dead jobs that are past a limit.
---@param call jobq.script.Call
---@param added? number how many have just died; that many more may be removed
---@return boolean more
function remove.outdated(call, added)
  local _, outdated = dead.count(call)
  local step = PRUNE_STEP + (added or 0)
  if outdated > 0 then
    remove.dead(call, redis.call("ZRANGE", call.keys.dead, "0", math.min(outdated, step) - 1), "discarded")
  end
  return outdated > step
end

return remove
