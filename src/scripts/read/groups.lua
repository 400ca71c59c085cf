-- One page of q:groups, the fullest first.
-- ARGV: schema, the position of the first ("" at the start), limit, a text that names must contain in either case, and
-- how many groups to look at.
-- Returns {name, ready, position, waiting, running, paused} for each group. If there are more, a last row has only
-- the first three, of the group at which to go on.
local paging = require("lib.paging")
local partition = require("lib.partition")

partition.open()
if not partition.group_keys then
  return {}
end
local groups = require("lib.groups")
local parked = require("lib.groups.parked")

local limit, wanted, reach = tonumber(ARGV[3]), ARGV[4]:lower(), tonumber(ARGV[5])
local page, sizes = {}, partition.group_keys.sizes
local first = paging.rank(sizes, ARGV[2])
for i, name in ipairs(redis.call("ZRANGE", sizes, first, first + reach)) do
  local is_next = #page == limit or i > reach
  if is_next or name:lower():find(wanted, 1, true) then
    local group = groups.get(name)
    local row = { name, group.ready, paging.position(redis.call("ZSCORE", sizes, name), name) }
    page[#page + 1] = row
    if is_next then
      break
    end
    row[4], row[5], row[6] = parked.count(group), group.running, group.extras.paused and 1 or 0
  end
end
return page
