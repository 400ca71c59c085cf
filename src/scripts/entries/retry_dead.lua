-- One call of q:retry_dead.
-- Returns {jobs revived, the next cursor or "", jobs with a live copy, what revive.pass_on gives, undone jobs}.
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
  local revived, conflicts, undone, petitions = 0, 0, 0, {}
  for _, item in ipairs(items) do
    local job = item.job()
    local result = job and filter.matches(job, name, failure) and revive.id(call, job.id)
    if result == "ok" then
      revived = revived + 1
    elseif result == "conflict" then
      conflicts = conflicts + 1
    elseif result == "undone" then
      undone = undone + 1
    elseif type(result) == "table" then
      petitions[#petitions + 1] = result
    end
  end
  return { revived, following, conflicts, revive.pass_on(call, petitions), undone }
end

return { mode = "change", receipt = true, run = run }
