-- One page of q:groups, the fullest first. ARGV: schema, the position of the first ("" at the start), limit.
-- Returns {name, ready, waiting, running, paused, position} for each group.
local partition = require("lib.partition")

partition.open()
if not partition.group_keys then
  return {}
end

local page, sizes = {}, partition.group_keys.sizes
local function describe(name)
  return require("lib.groups").get(name)
end
for entry in require("lib.paging").sorted({ sets = { [sizes] = describe }, up_to = "+inf" })(ARGV[2]) do
  if #page >= ARGV[3] + 0 then
    break
  end
  local group = entry.job() --[[@as jobq.script.Group]]
  local waiting = require("lib.groups.parked").count(group)
  page[#page + 1] =
    { group.name, group.ready, waiting, group.running, group.extras.paused and 1 or 0, entry.position() }
end
return page
