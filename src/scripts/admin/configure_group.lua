-- Changes a group's overrides or its pause. ARGV: schema, the group, then "name=value" to set and "name=" to clear, as
-- one text.
local partition = require("lib.partition")
local script = require("lib.script")

script.open({ must_exist = true })
if ARGV[3]:find("=%S") then
  partition.ignore_memory_limit()
  require("lib.features").need("groups")
elseif not partition.group_keys then
  return 1
end
require("lib.key_types")()
partition.ignore_memory_limit()
local extras = require("lib.groups").change(ARGV[2]).extras
local own = extras.own or {}
for name, value in ARGV[3]:gmatch("([%w_]+)=(%S*)") do
  if name == "paused" then
    extras.paused = value ~= "" or nil
  else
    own[name] = tonumber(value)
  end
end
extras.own, extras.rate_until = next(own) and own or nil, nil
script.close()
return 1
