-- One call of q:retry_dead. Returns {jobs revived, the next cursor or ""}.
local dead = require("store.dead")
local filter = require("store.filter")
local revive = require("transitions.revive")

local PAGE = 250

---@param call jobq.script.Call
---@param cursor string "" at first
---@param name string see store/filter.lua
---@param failure string
local function run(call, cursor, name, failure)
  local items, following = dead.page(call, cursor, PAGE)
  local revived = 0
  for _, item in ipairs(items) do
    local job = item.job()
    if job and filter.matches(job, name, failure) and revive.id(call, job.id) == "ok" then
      revived = revived + 1
    end
  end
  return { revived, following }
end

return { mode = "change", receipt = true, run = run }
