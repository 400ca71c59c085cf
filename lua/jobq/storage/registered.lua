-- The schedules and settings that a client has registered, so that its workers can restore them if Redis loses them.
local parse_settings = require("jobq.protocol.parse_settings")

local registered = {}

--- What is remembered of one queue. Each entry is a table of its own, so that a reader can tell it from a later one.
---@class jobq.Registered
---@field schedules table<string, {register: fun(): true?, string?, string?}> by key
---@field settings table<string, {value: string|number}> as they are stored, and `partitions`
---@field born? string of the queue that held them; see src/scripts/admin/registered.lua
---@field lost? boolean they have to be restored

--- Returns the records of a client, by the queue's name.
---@param router jobq.Router
---@return table<string, jobq.Registered>
function registered.all(router)
  router.registered = router.registered or {}
  return router.registered
end

---@param partitions jobq.Partitions
---@return jobq.Registered
local function of(partitions)
  local all = registered.all(partitions.router)
  all[partitions.name] = all[partitions.name] or { schedules = {}, settings = {} }
  return all[partitions.name]
end

---@param partitions jobq.Partitions
---@param key string
---@param register? function nil forgets the schedule
function registered.schedule(partitions, key, register)
  of(partitions).schedules[key] = register and { register = register }
end

---@param partitions jobq.Partitions
---@param changes table<string, string|number|false>
function registered.settings(partitions, changes)
  for name, value in pairs(changes) do
    of(partitions).settings[name] = value and { value = value } or nil
  end
end

---@param reply table of src/scripts/admin/registered.lua
---@return {born?: string, settings: table, schedules: table<string, true>}
function registered.stored_from(reply)
  local stored = { born = reply[1] or nil, settings = parse_settings(reply[3]), schedules = {} }
  local count = tonumber(reply[2]:match("%d+$")) or 1
  stored.settings.partitions = count > 1 and count or nil
  for _, key in ipairs(reply[4]) do
    stored.schedules[key] = true
  end
  return stored
end

return registered
