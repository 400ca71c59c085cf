-- The schedules and settings that a client has declared, so that its workers can restore them if Redis loses them.
local parse_settings = require("jobq.protocol.settings").parse

local declared_config = {}

--- What is remembered of one queue. Each entry is a table of its own, so that a reader can tell it from a later one.
---@class jobq.DeclaredConfig
---@field schedules table<string, {register: fun(): true?, string?, string?}> by key
---@field settings table<string, {value: string|number}> as they are stored, and `partitions`
---@field born? string of the queue that held them; see the entry `registered`
---@field lost? boolean they have to be restored

--- Returns the records of a client, by the queue's name.
---@param router jobq.Router
---@return table<string, jobq.DeclaredConfig>
function declared_config.all(router)
  router.declared_config = router.declared_config or {}
  return router.declared_config
end

---@param partitions jobq.Partitions
---@return jobq.DeclaredConfig
local function of(partitions)
  local all = declared_config.all(partitions.router)
  all[partitions.name] = all[partitions.name] or { schedules = {}, settings = {} }
  return all[partitions.name]
end

---@param partitions jobq.Partitions
---@param key string
---@param register? function nil forgets the schedule
function declared_config.schedule(partitions, key, register)
  of(partitions).schedules[key] = register and { register = register }
end

---@param partitions jobq.Partitions
---@param changes table<string, string|number|false>
function declared_config.settings(partitions, changes)
  for name, value in pairs(changes) do
    if value then
      of(partitions).settings[name] = { value = value }
    else
      of(partitions).settings[name] = nil
    end
  end
end

---@param reply table of the entry `registered`
---@return {born?: string, settings: table, schedules: table<string, true>}
function declared_config.stored_from(reply)
  local stored = { born = reply[1] or nil, settings = parse_settings(reply[3]), schedules = {} }
  local count = tonumber(reply[2]:match("%d+$")) or 1
  if count > 1 then
    stored.settings.partitions = count
  end
  for _, key in ipairs(reply[4]) do
    stored.schedules[key] = true
  end
  return stored
end

return declared_config
