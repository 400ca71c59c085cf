-- Retries or deletes these dead jobs. An id that has died again since the caller saw it is another copy, and stays.
--
-- ARGV: schema, token, the receipt's life, "retry" or "delete"; then each job's id and time of death.
-- Returns {jobs changed, jobs with a live copy, jobs that are gone}.
local keys = require("lib.partition").keys

---@param id string
---@return "ok"
local function delete(id)
  require("lib.dead").delete(id)
  return "ok"
end

return require("lib.once")(function()
  local change, counts = ARGV[4] == "retry" and require("lib.revive") or delete, { ok = 0, conflict = 0, not_found = 0 }
  for i = 5, #ARGV, 2 do
    local is_same = tonumber(redis.call("ZSCORE", keys.dead, ARGV[i])) == tonumber(ARGV[i + 1])
    local result = is_same and change(ARGV[i]) or "not_found"
    counts[result] = counts[result] + 1
  end
  return { counts.ok, counts.conflict, counts.not_found }
end)
