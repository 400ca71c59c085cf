-- One page of the groups that have an override or a pause. Returns {rows, the next cursor or ""}. A row is the group's
-- name, and {own, paused} in MessagePack. A group can come twice.
local groups = require("features.groups.state")

local PAGE = "500"

---@param call jobq.script.Call
---@param cursor string
local function run(call, cursor)
  if not groups.are_used(call) then
    return { {}, "" }
  end
  local page, rows = redis.call("HSCAN", groups.of(call).keys.states, cursor == "" and "0" or cursor, "COUNT", PAGE), {}
  for i = 1, #page[2], 2 do
    local extras = groups.get(call, page[2][i]).extras
    if extras.own or extras.paused then
      rows[#rows + 1] = { page[2][i], cmsgpack.pack({ own = extras.own, paused = extras.paused }) }
    end
  end
  return { rows, page[1] == "0" and "" or page[1] }
end

return { mode = "read", run = run }
