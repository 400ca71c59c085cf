-- ARGV: schema, token, the receipt's life, key. Returns "ok" or "not_found".
local keys = require("lib.partition").keys

return require("lib.once")(function()
  require("lib.wakeup").wanted = true -- A worker that registered it should see soon that it is gone.
  redis.call("UNLINK", keys.schedule .. ARGV[4])
  return redis.call("ZREM", keys.ticks, ARGV[4]) == 1 and "ok" or "not_found"
end)
