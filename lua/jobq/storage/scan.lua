-- Finds keys by pattern on every primary, and removes them, a bounded page at a time.
local Partition = require("jobq.storage.partition")
local RoundTrip = require("jobq.net.round_trip")
local core = require("jobq.core")

local scan = {}

local PAGE, SLOTS = 1000, 16384

---@param router jobq.Router
---@return integer[]? slots one of each primary
---@return string? message
---@return string? code
local function one_slot_each(router)
  local slots, seen = {}, {}
  local ok, message, code = router:call({ slot = 0, bytes = core.command({ "SCAN", "0", "COUNT", "1" }) })
  for slot = 0, router.config.cluster and SLOTS - 1 or 0 do
    local node = router:owner(slot)
    slots[#slots + 1], seen[node] = not seen[node] and slot or nil, true
  end
  return ok and slots, message, code
end

--- Tells whether the user may scan, before anything is changed.
scan.probe = one_slot_each

---@param router jobq.Router
---@param pattern string
---@param visit fun(keys: string[]): any, string?, string? also gets empty pages, and returns true to go on
---@return true? ok
---@return string? message
---@return string? code
function scan.each(router, pattern, visit)
  local slots, message, code = one_slot_each(router)
  for _, slot in ipairs(slots or {}) do
    local cursor = "0"
    repeat
      local reply
      reply, message, code =
        router:call({ slot = slot, bytes = core.command({ "SCAN", cursor, "MATCH", pattern, "COUNT", PAGE }) })
      if reply then
        cursor = reply[1]
        reply, message, code = visit(reply[2])
      end
      if not reply then
        return nil, message, code
      end
    until cursor == "0"
  end
  return slots and true, message, code
end

---@param router jobq.Router
---@param keys string[]
---@return true? ok
---@return string? message
---@return string? code
function scan.unlink(router, keys)
  local requests = {}
  for i, key in ipairs(keys) do
    requests[i] =
      { slot = Partition.slot_of(key:match("^[^{]*{([^}]+)}") or key), bytes = core.command({ "UNLINK", key }) }
  end
  RoundTrip(router, requests):receive()
  for _, request in ipairs(requests) do
    if request.failure then
      local removed, message, code = router:call({ slot = request.slot, bytes = request.bytes })
      if not removed then
        return nil, message, code
      end
    end
  end
  return true
end

return scan
