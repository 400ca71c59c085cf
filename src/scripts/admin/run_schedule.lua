-- Enqueues one job of a schedule now. Its next tick stays as it is.
--
-- ARGV: schema, token, the receipt's life, the schedule's key. Returns {the job's id, its status} or "not_found".
return require("lib.once")(function()
  local id, letter = require("lib.schedules").run_now(ARGV[4])
  return id and { id, letter } or "not_found"
end)
