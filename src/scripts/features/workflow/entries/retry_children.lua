-- Revives dead children of one family, for which their parent waits again. Without a round it only counts them.
-- Returns how many are left dead. One that has been retried otherwise meanwhile is not among those.
local dead = require("store.dead")
local revive = require("transitions.revive")
local workflow_keys = require("features.workflow.keys")

---@param call jobq.script.Call
---@param name string the family's
---@param round string or ""
---@param parent string the address at which it was found
---@param ... string each child's id and time of death
local function run(call, name, round, parent, ...)
  local words, left = { ... }, 0
  local consent = { round = round, address = parent }
  local may_run = round ~= "" and redis.call("HEXISTS", workflow_keys.of(call).family .. name, "closed") == 0
  for i = 1, #words, 2 do
    local is_dead = dead.time_of(call, words[i]) == tonumber(words[i + 1])
    local is_revived = is_dead and may_run and revive.id(call, words[i], consent) == "ok"
    if is_dead and not is_revived then
      left = left + 1
    end
  end
  return left
end

return { mode = "change", receipt = true, run = run }
