-- Removes an id's dead copy and its kept record. ARGV: schema, token, the receipt's life, id.
-- Returns "ok", "posted" as cancel.lua does, "not_found", or "conflict" if the id has only a live copy.
local jobs = require("lib.jobs")
local keys = require("lib.partition").keys

return require("lib.once")(function()
  local id = ARGV[4]
  local dead, kept = jobs.read(id, keys.dead_job .. id), jobs.read(id, keys.finished .. id)
  if dead then
    require("lib.dead").delete(id)
  end
  if kept and kept.memory then
    require("lib.workflow").drop_record(kept.key)
  end
  if kept then
    redis.pcall("ZREM", keys.kept .. (kept.state or "done"), id)
    redis.call("UNLINK", kept.key)
  end
  if dead or kept then
    return require("lib.script").success()
  end
  return require("lib.records").newest(id) and "conflict" or "not_found"
end)
