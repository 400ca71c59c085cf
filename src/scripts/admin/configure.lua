-- Changes settings. ARGV: schema, then "name=value" to set and "name=" to clear, as one text.
local partition = require("lib.partition")
local script = require("lib.script")
local wakeup = require("lib.wakeup")

script.open({ must_exist = true })
partition.ignore_memory_limit()
if ARGV[2]:find("foreign_options=%S") then
  require("lib.features").need("foreign_options")
end
local settings = {}
for name, value in
  ((redis.call("HGET", partition.keys.meta, "settings") or "") .. " " .. ARGV[2]):gmatch("([%w_]+)=(%S*)")
do
  settings[name] = value ~= "" and value or nil
end
local words = {}
for name, value in pairs(settings) do
  words[#words + 1] = name .. "=" .. value
end
table.sort(words)
redis.call("HSET", partition.keys.meta, "settings", table.concat(words, " "), "due", "0")

partition.settings = require("jobq.protocol.parse_settings")(table.concat(words, " "))
require("lib.dead").prune()
if partition.group_keys and (ARGV[2]:find("group_") or ARGV[2]:find("ordered")) then
  require("lib.groups.upkeep").begin_sweep()
end
wakeup.wanted = true
script.close()
return 1
