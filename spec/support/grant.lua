-- The ACL that the docs recommend, on a real server.
local Lab = require("spec.support.lab")
local loader = require("spec.support.loader")
local must = require("spec.support.servers").must

local unpack = table.unpack or unpack

--- Creates the user "jobq", password "s3cret", from the rules in docs/deployment.md, with the extra commands of the
--- rows of its table that are named, and those for functions if the server has them. Returns the rules.
return function(server, ...)
  local page, rows = Lab.read("docs/deployment.md"), { ... }
  local rules =
    assert(page:match("ACL SETUSER jobq (.-)\n```")):gsub("\\\n", " "):gsub("'", ""):gsub("PASSWORD", "s3cret")
  if loader.has_functions(server) then
    table.insert(rows, "Redis 7")
  end
  for _, row in ipairs(rows) do
    rules = rules .. " " .. assert(page:match("\n| " .. row .. "[^|]*| `(%+[^`]*)`")):gsub("\\", "")
  end
  local words = { "ACL", "SETUSER", "jobq" }
  for word in rules:gmatch("%S+") do
    words[#words + 1] = word
  end
  must(server, unpack(words))
  return rules
end
