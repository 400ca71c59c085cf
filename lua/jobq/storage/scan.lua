-- Finds keys by pattern on every primary, and removes them, a bounded page at a time.
local Partition = require("jobq.storage.partition")
local batch = require("jobq.storage.batch")
local core = require("jobq.core")

local scan = {}

local PAGE, SLOTS = 1000, 16384

---@param router jobq.Router
---@return integer[]? slots one of each primary
---@return string? message
---@return string? code
local function one_slot_each(router)
  local ok, message, code = router:call({ slot = 0, bytes = core.command({ "SCAN", "0", "COUNT", "1" }) })
  if not ok then
    return nil, message, code
  end
  local slots, seen = {}, {}
  for slot = 0, router.config.cluster and SLOTS - 1 or 0 do
    local node = router:owner(slot)
    if not seen[node] then
      seen[node] = true
      slots[#slots + 1] = slot
    end
  end
  return slots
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
  if not slots then
    return nil, message, code
  end
  for _, slot in ipairs(slots) do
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
  return true
end

---@param router jobq.Router
---@param keys string[]
---@return true? ok
---@return string? message
---@return string? code
function scan.unlink(router, keys)
  local function request(i)
    local tag = keys[i]:match("^[^{]*{([^}]+)}") or keys[i]
    return { slot = Partition.slot_of(tag), bytes = core.command({ "UNLINK", keys[i] }) }
  end
  local results, message, code = batch(router, {
    count = #keys,
    stop_at_failure = true,
    requests = function(i)
      return { request(i) }
    end,
    read = function() end,
    alone = function(i)
      return router:call(request(i))
    end,
  })
  if not results then
    return nil, message, code
  end
  return true
end

return scan
