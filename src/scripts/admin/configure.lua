-- Changes settings. ARGV: shape, then "name=value" to set and "name=" to clear, as one text.
local q = require("lib.queue")

q.open(true)
q.ignore_memory_limit()
local settings = {}
for name, value in ((redis.call("HGET", q.keys.meta, "settings") or "") .. " " .. ARGV[2]):gmatch("([%w_]+)=(%S*)") do
  settings[name] = value ~= "" and value or nil
end
local words = {}
for name, value in pairs(settings) do
  words[#words + 1] = name .. "=" .. value
end
table.sort(words)
redis.call("HSET", q.keys.meta, "settings", table.concat(words, " "), "due", "0")

q.settings = require("jobq.storage.parse_settings")(table.concat(words, " "))
require("lib.ending").prune_dead()
q.wake = true
q.close()
return 1
