-- Goes through a server's keys a page at a time, so that workers are not held up.
local servers = require("spec.support.servers")

local PAGE = [[
local page, found = redis.call("SCAN", ARGV[1], "COUNT", 1000), {}
for _, key in ipairs(page[2]) do
  found[#found + 1] = (%s) and key or nil
end
return { page[1], found }
]]

---@param server table
---@param condition string a Lua expression about `key`, which Redis evaluates
---@return string[] keys those for which it holds
return function(server, condition)
  local cursor, keys = "0", {}
  repeat
    local page = servers.must(server, "EVAL", PAGE:format(condition), 0, cursor)
    for _, key in ipairs(page[2]) do
      keys[#keys + 1] = key
    end
    cursor = page[1]
  until cursor == "0"
  return keys
end
