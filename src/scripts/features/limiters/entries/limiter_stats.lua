-- Reads one gate, or else the busiest, the throttled ones and the totals. Returns `now`, `keys` and `totals`, packed.
local desk = require("features.limiters.desk")
local gates = require("features.limiters.gates")

---@param at jobq.script.Desk
---@param count number
---@return string[] ids
local function find_busiest(at, count)
  local ids = redis.call("ZRANGE", at.base .. "busy", "0", count - 1)
  for _, id in ipairs(redis.call("ZREVRANGE", at.base .. "throttled", "0", count - 1)) do
    ids[#ids + 1] = #ids < count and not redis.call("ZSCORE", at.base .. "busy", id) and id or nil
  end
  return ids
end

---@param call jobq.script.Call
---@param count string how many of the busiest
---@param id? string a gate's
---@return string
local function run(call, count, id)
  local at, found = desk.read(call), {}
  for _, each in ipairs(id and { id } or find_busiest(at, count + 0)) do
    local counts = gates.read(at, each)
    if counts then
      local ends = counts.throttled_until > at.now and counts.throttled_until - at.offset or nil
      found[#found + 1] = { counts.name, counts.key, counts.held, counts.waiting, ends }
    end
  end
  return cmsgpack.pack({
    now = at.now - at.offset,
    keys = found,
    totals = not id and redis.call("HGETALL", at.meta) or nil,
  })
end

return { mode = "read", opens = "nothing", run = run }
