-- ARGV: shape. Returns, for each schedule, {key, next tick, the fields of its hash}.
local q = require("lib.queue")

q.open()
local ticks, schedules = q.read("ZRANGE", q.keys.ticks, "0", "-1", "WITHSCORES"), {}
for i = 1, #ticks, 2 do
  schedules[#schedules + 1] = { ticks[i], tonumber(ticks[i + 1]), q.read("HGETALL", q.keys.schedule .. ticks[i]) }
end
return schedules
