-- ARGV: schema. Returns, for each schedule, {key, next tick, the fields of its hash}.
local partition = require("lib.partition")
local script = require("lib.script")

script.open()
local ticks, schedules = partition.read("ZRANGE", partition.keys.ticks, "0", "-1", "WITHSCORES"), {}
for i = 1, #ticks, 2 do
  schedules[#schedules + 1] =
    { ticks[i], tonumber(ticks[i + 1]), partition.read("HGETALL", partition.keys.schedule .. ticks[i]) }
end
return schedules
