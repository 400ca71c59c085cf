-- ARGV: shape, id. Removes the id's marker.
local q = require("lib.queue")

q.open()
return redis.call("DEL", q.keys.marker .. ARGV[2])
