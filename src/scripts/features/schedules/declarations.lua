-- Which workers declare which schedules, with worker:schedule. The hash `declared` has for each worker when it last
-- said so, for how long that holds, and a digest of each key. It also holds for as long as the worker has a lease here.
local lease = require("store.lease")
local numbers = require("store.numbers")

local declarations = { WEEK = 7 * 86400e6 }

---@param name string
---@return string
local function digest(name)
  return " " .. redis.sha1hex(name):sub(1, 12)
end

--- Returns the digests that live workers declare, and forgets the other workers.
---@param call jobq.script.Call
---@return string
local function read(call)
  if not call.declared then
    local stored, digests = redis.call("HGETALL", call.keys.declared), {}
    for i = 1, #stored, 2 do
      local time, life = stored[i + 1]:match("^(%d+):(%d+)")
      local is_recent = time and math.abs(call.now - time) < life * 1000
      if is_recent or lease.is_live(call, stored[i]) then
        digests[#digests + 1] = stored[i + 1]
      else
        redis.call("HDEL", call.keys.declared, stored[i])
      end
    end
    call.declared = table.concat(digests, " ")
  end
  return call.declared
end

---@param call jobq.script.Call
---@param name string
---@return boolean
function declarations.has(call, name)
  return read(call):find(digest(name), 1, true) ~= nil
end

---@param call jobq.script.Call
---@param worker string
---@param life string milliseconds
---@param names string[]
---@return boolean is_new
function declarations.renew(call, worker, life, names)
  local words = { call.stamp .. ":" .. life }
  for i, name in ipairs(names) do
    words[i + 1] = digest(name)
  end
  local is_new = redis.call("HSET", call.keys.declared, worker, table.concat(words)) == 1
  redis.call("PEXPIRE", call.keys.declared, numbers.digits(declarations.WEEK / 1000))
  if is_new then
    read(call)
  end
  return is_new
end

return declarations
