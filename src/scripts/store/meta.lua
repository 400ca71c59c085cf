-- Changes to the hash `meta`: a partition's schema, features and settings.
--
-- Each field that a call reads costs it as much as a short command. So the field `settings` also has the few words of
-- bookkeeping that every call needs, which protocol/settings.lua lists.
local numbers = require("store.numbers")
local settings = require("jobq.protocol.settings")

-- A partition with another revision has something in a shape that only migrate/ knows.
local meta = { REVISION = 1 }

--- Stores the assumed schema with more features. None is ever taken away, and with any the format is 2.
---@param call jobq.script.Call
---@param names string with spaces between them
function meta.add_features(call, names)
  local partition, key, all, seen = call.partition, call.keys.meta, {}, {}
  for name in ((redis.call("HGET", key, "features") or "") .. " " .. names):gmatch("%S+") do
    if not seen[name] then
      seen[name] = true
      all[#all + 1] = name
    end
  end
  if all[1] then
    redis.call("HSET", key, "shape", partition.featured_schema, "features", table.concat(all, " "))
  else
    redis.call("HSET", key, "shape", partition.schema)
  end
  if not partition.shape then -- A new partition has nothing to upgrade.
    meta.change_settings(call, "revision=" .. meta.REVISION)
  end
  call:reopen()
end

--- Changes nothing, but needs memory, and gives a WAIT after the call a write to wait for.
---@param call jobq.script.Call
function meta.touch(call)
  redis.call("HSET", call.keys.meta, "shape", call.partition.shape)
end

--- Returns when a worker first saw the partition, which is now if none has.
---@param call jobq.script.Call
---@return string
function meta.born(call)
  local born = redis.call("HGET", call.keys.meta, "born")
  if not born then
    redis.call("HSET", call.keys.meta, "born", call.stamp)
  end
  return born or call.stamp
end

---@param call jobq.script.Call
---@return string
function meta.settings_text(call)
  return redis.call("HGET", call.keys.meta, "settings") or ""
end

---@param call jobq.script.Call
---@param text string
local function write_settings(call, text)
  redis.call("HSET", call.keys.meta, "settings", text)
  call:reopen()
end

---@param call jobq.script.Call
---@param changes string words "name=value" to set, and "name=" to clear
function meta.change_settings(call, changes)
  local values, words = {}, {}
  for name, value in (meta.settings_text(call) .. " " .. changes):gmatch("([%w_]+)=(%S*)") do
    values[name] = value
  end
  for name, value in pairs(values) do
    if value ~= "" then
      words[#words + 1] = name .. "=" .. value
    end
  end
  table.sort(words)
  write_settings(call, table.concat(words, " "))
end

--- Takes over the first partition's settings, and ends a freeze.
---@param call jobq.script.Call
---@param text string
function meta.replace_settings(call, text)
  local cleared = {}
  for name in pairs(call.settings) do
    if name == "frozen" or not settings.BOOKKEEPING[name] then
      cleared[#cleared + 1] = name .. "="
    end
  end
  meta.change_settings(call, table.concat(cleared, " ") .. " " .. settings.without_bookkeeping(text))
end

--- Refuses new jobs for a time.
---@param call jobq.script.Call
---@param milliseconds string|number
function meta.freeze(call, milliseconds)
  meta.change_settings(call, "frozen=" .. numbers.digits(call.now / 1000 + milliseconds))
end

---@param call jobq.script.Call
---@return boolean
function meta.is_frozen(call)
  return (call.settings.frozen or 0) * 1000 > call.now
end

return meta
