-- In an ordered group, "on, off, on" has to end on. So a request with no options for deduplication merges only with the
-- group's latest. The group's state has that one's id, and `group_latest:NAME` keeps it for a while once it is empty.
local groups = require("features.groups.state")
local numbers = require("store.numbers")

local latest = {}

---@param call jobq.script.Call
---@param id string
---@return boolean
local function is_taken(call, id)
  local keys = call.keys
  return redis.call("EXISTS", keys.details .. id, keys.marker .. id) > 0
end

--- Returns the id that a request gets in place of its derived one: the latest request's if they are equal, or else a
--- fresh one if the derived one is taken. A fresh id starts with the derived one.
---@param call jobq.script.Call
---@param request jobq.script.Request
---@return string?
function latest.choose_id(call, request)
  local id, group = request.id, groups.get(call, request.group)
  local last = group.latest
  if last == nil then
    last = redis.call("GET", groups.of(call).keys.latest .. group.name)
  end
  if last == id then
    return nil
  elseif last and last:sub(1, #id) == id and is_taken(call, last) then
    return last
  elseif is_taken(call, id) then
    return id .. "-" .. numbers.digits(call:unique_time())
  end
end

return latest
