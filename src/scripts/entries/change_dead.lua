-- Retries or deletes dead jobs. An id that has died again since the caller saw it is another copy, and stays.
-- Returns {jobs changed, jobs with a live copy, jobs that are gone, what revive.pass_on gives, "ok" or a
-- feature's word in its place, jobs that are undone}.
local dead = require("store.dead")
local remove = require("transitions.remove")
local revive = require("transitions.revive")

---@param call jobq.script.Call
---@param change "retry"|"delete"
---@param ... string each job's id and time of death
local function run(call, change, ...)
  local words, counts = { ... }, { ok = 0, conflict = 0, not_found = 0, undone = 0 }
  local petitions = {}
  for i = 1, #words, 2 do
    local id = words[i]
    local result = "ok" ---@type any
    if dead.time_of(call, id) ~= tonumber(words[i + 1]) then
      result = "not_found"
    elseif change == "retry" then
      result = revive.id(call, id)
    else
      remove.dead_with_markers(call, { id })
    end
    if type(result) == "table" then
      petitions[#petitions + 1] = result
    else
      counts[result] = counts[result] + 1
    end
  end
  local passed_on = revive.pass_on(call, petitions)
  return { counts.ok, counts.conflict, counts.not_found, passed_on, call:ask("success") or "ok", counts.undone }
end

return { mode = "change", receipt = true, run = run }
