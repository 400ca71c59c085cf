-- Converts a bounded part of what an older release has stored. Returns 1 if the partition is up to date, and else 0.
local migration = require("migrate.migration")

---@param call jobq.script.Call
local function run(call)
  if call.partition.mismatch then
    error("JOBQ_SHAPE", 0)
  end
  return migration.advance(call) and 1 or 0
end

return { mode = "change", opens = "unchecked", run = run }
