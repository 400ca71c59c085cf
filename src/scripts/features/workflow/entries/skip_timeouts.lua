-- For a test that skips time: ends the receives whose timeouts come by a time.
-- Returns {how many, the next cursor or "", the time of the first timeout that is left}.
local commands = require("store.commands")
local receives = require("features.workflow.receives")
local workflow_keys = require("features.workflow.keys")

---@param call jobq.script.Call
---@param latest string
local function run(call, _, latest)
  local key = workflow_keys.of(call).timeouts
  local tokens = redis.call("ZRANGEBYSCORE", key, "-inf", latest, "LIMIT", "0", "100")
  receives.time_out(call, tokens)
  return { #tokens, tokens[1] and "more" or "", commands.first_score(key) or false }
end

return { mode = "change", receipt = true, run = run }
