-- Which workers declare which schedules, with worker:schedule. The hash `declared` has for each worker a time, and a
-- digest of each of its schedules' keys. Its declaration holds until then, and for as long as it has a lease here.
local numbers = require("store.numbers")

local declarations = { WEEK = 7 * 86400e6 }

local LIFE = 3000000 -- That of a worker which does not serve this queue, and so has no lease here.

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
      local time = tonumber(stored[i + 1]:match("^%d+")) or 0
      local is_recent = time > call.now and time <= call.now + LIFE
      if is_recent or (tonumber(redis.call("ZSCORE", call.keys.leases, stored[i])) or 0) > call.now then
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
---@param has_lease boolean
---@param names string[]
---@return boolean is_new
function declarations.renew(call, worker, has_lease, names)
  local words = { has_lease and "0" or numbers.digits(call.now + LIFE) }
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
