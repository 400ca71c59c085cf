-- For q:destroy: forgets some of the undos of this partition's jobs, and cancels some of those that run here.
-- Returns {how many, the next cursor or "", "ok" or "posted"}.
local cancel = require("transitions.cancel")
local checkpoints = require("features.workflow.checkpoints")
local undo_jobs = require("features.workflow.undo_jobs")
local unwinding = require("features.workflow.unwinding")
local workflow_keys = require("features.workflow.keys")

local STEP = 50

---@param call jobq.script.Call
local function run(call)
  local keys = workflow_keys.of(call)
  local tokens, ids = redis.call("ZRANGE", keys.undoing, "0", STEP - 1), {}
  for _, token in ipairs(tokens) do
    local held = checkpoints.read(call, token)
    redis.call("ZREM", keys.undoing, token)
    if held then
      unwinding.drop_undos(call, held)
    end
    if held and held.unwinding then
      unwinding.stop(call, held)
    end
  end
  if not tokens[1] then
    ids = redis.call("HRANDFIELD", keys.undo_jobs, STEP)
  end
  for _, id in ipairs(ids) do
    cancel.id(call, id)
    undo_jobs.note_end(call, id, "lost")
  end
  return { #tokens + #ids, (tokens[1] or ids[1]) and "more" or "", call:ask("success") or "ok" }
end

return { mode = "change", receipt = true, run = run }
