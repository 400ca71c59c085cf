-- The ACL that the docs recommend, on a real server.
local Lab = require("spec.support.lab")
local must = require("spec.support.servers").must

local unpack = table.unpack or unpack

--- Creates the user "jobq", password "s3cret", from the rules in docs/deployment.md, with the extra commands of the
--- rows of its table that are named. Returns the rules.
return function(server, ...)
  local page = Lab.read("docs/deployment.md")
  local rules =
    assert(page:match("ACL SETUSER jobq (.-)\n```")):gsub("\\\n", " "):gsub("'", ""):gsub("PASSWORD", "s3cret")
  for _, row in ipairs({ ... }) do
    rules = rules .. " " .. assert(page:match("\n| " .. row .. "[^|]*| `(%+[^`]*)`")):gsub("\\", "")
  end
  local words = { "ACL", "SETUSER", "jobq" }
  for word in rules:gmatch("%S+") do
    words[#words + 1] = word
  end
  must(server, unpack(words))
  return rules
end
