-- One page of q:groups, the fullest first. Returns {name, ready, position, waiting, running, paused, the end of a
-- throttle} for each group. If there are more, a last row has only the first three, of the group at which to go on.
local groups = require("features.groups.state")
local paging = require("store.paging")
local parked = require("features.groups.parked")

---@param call jobq.script.Call
---@param position string "" at the start
---@param limit string
---@param wanted string a text that the names must contain, in either case
---@param reach string how many groups to look at
---@param only? "paused"|"held" those groups, which come by name
local function run(call, position, limit, wanted, reach, only)
  if not groups.are_used(call) then
    return {}
  end
  local page, sizes = {}, groups.of(call).keys[only or "sizes"]
  local first = paging.rank(sizes, position)
  for i, name in ipairs(redis.call("ZRANGE", sizes, first, first + reach)) do
    local is_next = #page == limit + 0 or i > reach + 0
    if is_next or name:lower():find(wanted:lower(), 1, true) then
      local group = groups.get(call, name)
      local row = { name, only and 0 or group.ready, paging.position(redis.call("ZSCORE", sizes, name), name) }
      page[#page + 1] = row
      if is_next then
        break
      end
      row[4] = parked.count(call, group)
      row[5] = group.running
      row[6] = group.extras.paused and 1 or 0
      row[7] = (group.extras.throttled_until or 0) > call.now and group.extras.throttled_until or nil
    end
  end
  return page
end

return { mode = "read", run = run }
